# An abort for restarts reached the standing but not the status. The attempt that followed forgave those restarts.
seed: 12624
spec: {strategy: {canary: {steps: [], maxUnavailable: 60%}}, replicas: 10}
annotations: {rollwise.dev/max-restarts: '1'}
latency: 0.05
pod_start: 0.05
proxy_lag: 0
moves:
- [8, set_image, [v3]]
- [0, wait_for, [new pod]]
- [0.05, restart_containers, [new, 2, 2]]
- [0.05, restart_containers, [stable, 1, 2]]
- [0, set_paused, [false]]
