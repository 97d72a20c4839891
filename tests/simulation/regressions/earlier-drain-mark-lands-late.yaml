# It overwrote the mark of a later drain, whose pods then went at once.
seed: 9834
spec: {strategy: {canary: {steps: [], dynamicStableScale: true}}, replicas: 7}
mesh: nginx
latency: 0.002
pod_start: 0.05
proxy_lag: 0.3
moves:
- [8, set_image, [v2]]
- [0.02, land_late, [replicasets, 8]]
- [2.924, set_image, [v4]]
