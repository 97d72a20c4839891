# The active Service left all the pods for the first two of stable's.
seed: 7298
spec: {strategy: {blueGreen: {activeService: active, prePromotionAnalysis: {templates: [{templateName: check}], args: [{name: hash, valueFrom: {podTemplateHashValue: Latest}}]}}}, replicas: 10}
latency: 0.005
pod_start: 0.5
proxy_lag: 0
moves:
- [0.05, sicken, [new, 0]]
- [0.124, set_image_and_scale, [bad, 10]]
