# A proxy followed a weight only after a user had scaled to zero and back. The requests that it lost were the user's.
seed: 17076
spec: {strategy: {canary: {steps: [{setWeight: 95}], dynamicStableScale: true}}, replicas: 5}
mesh: traefik
processes: 2
latency: 0.05
pod_start: 3
proxy_lag: 1.5
moves:
- [8, set_image, [v3]]
- [6, scale, [0]]
- [0.4, scale, [1]]
