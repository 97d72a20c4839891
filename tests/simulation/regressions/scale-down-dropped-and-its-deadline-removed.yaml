# A policy kept the size and let the deadline go, so the delay began again for ever, in silence.
seed: 11723
spec: {strategy: {blueGreen: {activeService: active, scaleDownDelaySeconds: 0}}, replicas: 2}
moves:
- [8, set_image, [v2]]
- [0.1, hinder, [replicasets, spec.replicas, drop, true]]
