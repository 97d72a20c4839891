# The standing named the next pause before the status had lost the end of the skipped one, which then passed for a promote.
seed: 8850
spec: {strategy: {canary: {steps: [{setWeight: 83}, {pause: {}}, {pause: {}}], dynamicStableScale: true}}, replicas: 4}
annotations: {rollwise.dev/drain-delay: 7s}
mesh: gateway
latency: 0.05
pod_start: 0.5
proxy_lag: 6
moves:
- [8, set_image, [v4]]
- [0, wait_for, [pause]]
- [0.02, skip_current_step, []]
- [0.2, set_paused, [false]]
