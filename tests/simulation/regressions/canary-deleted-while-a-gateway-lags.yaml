# A proxy followed a weight only after a user had deleted its ReplicaSet, and the controller had made another.
seed: 15045
spec: {strategy: {canary: {steps: [{setWeight: 82}]}}, replicas: 5}
mesh: gateway
latency: 0.05
proxy_lag: 1.5
moves:
- [8, set_image, [v4]]
- [0, wait_for, [traffic]]
- [0.8, lose_answer, [2, 500]]
- [0.1, delete_replica_set, [new]]
