# With the stable ReplicaSet gone, a missing `replicas` became 1.
seed: 19368
spec: {strategy: {canary: {steps: []}}, replicas: 4}
processes: 2
latency: 0.05
proxy_lag: 0.0
moves:
- [8.0, freeze_leader, [2, 12]]
- [0.0, set_image, [v2]]
- [0.0, wait_for, [pause]]
- [0.004, delete_replica_set, [stable]]
- [0.224, drop_replicas, []]
- [0.1, freeze_leader, [1, 25]]
