# Without the mark of its former size, a paused Rollout stayed at no pods.
seed: 18320
spec: {strategy: {canary: {steps: []}}, replicas: 1}
mesh: nginx in thousandths
latency: 0.05
moves:
- [0.15, hinder, [replicasets, metadata.annotations.rollout.argoproj.io/desired-replicas, drop, true]]
- [0.0, wait_for, [new pod]]
- [0.0, scale, [0]]
- [0.404, set_paused, [true]]
- [0.0, scale, [23]]
