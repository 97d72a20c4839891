# Two writes that hung were due, but the timer of each reconcile counted as a change in the next, so neither was tried.
seed: 778
spec: {strategy: {canary: {steps: [], canaryMetadata: {labels: {role: canary}}}}, replicas: 3}
latency: 0.005
moves:
- [8, freeze_leader, [2, 3]]
- [0, set_image, [bad]]
- [0.1, abort, []]
- [2.5, slow_writes, [rollouts, 3]]
- [0, set_image, [v4]]
- [0, wait_for, [pause]]
- [1.4, abort, []]
