# The standing had recorded a promotion that the status never did. That revision is the stable one.
seed: 17596
spec: {strategy: {canary: {steps: [], scaleDownDelaySeconds: 0}}, replicas: 3}
annotations: {rollwise.dev/drain-delay: 7s}
mesh: istio hosts
pod_start: 0.5
moves:
- [8.0, set_image, [unclear]]
- [0.0, slow_writes, [replicasets, 1]]
- [0.0, wait_for, [traffic]]
- [0.1, undo, []]
- [0.0, wait_for, [update]]
- [2.52, set_image_and_scale, [unclear, 4]]
- [0.02, lose_status, []]
