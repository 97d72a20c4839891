# The canary Service went back to it while the proxy still sent its former share.
seed: 10464
spec: {strategy: {canary: {steps: [], dynamicStableScale: true}}, progressDeadlineSeconds: 15}
mesh: alb
pod_start: 0.5
proxy_lag: 1.5
moves:
- [8, set_image, [bad]]
- [6, set_image_and_scale, [broken2, 4]]
- [1, undo, []]
