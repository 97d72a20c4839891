# The verdict of the aborted attempt aborted a retry that could not be recorded yet.
seed: 9723
spec: {strategy: {blueGreen: {activeService: active, prePromotionAnalysis: {templates: [{templateName: check}], args: [{name: hash, valueFrom: {podTemplateHashValue: Latest}}]}}}, replicas: 2}
pod_start: 0.5
proxy_lag: 0
moves:
- [8, set_image, [bad]]
- [1.42, refuse, [replicasets, 60]]
- [0, retry, []]
