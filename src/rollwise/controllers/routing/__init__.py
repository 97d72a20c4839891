"""The I/O behind the traffic routers, which do none themselves.

`objects.py` reads and writes the routers' objects for the Rollout reconciler, through `watches.py` and
`api_requests.py`. `release.py` undoes a router's changes once its Rollout no longer uses an object. `load_balancers.py`
has weights and targets verified with AWS, by `elb_checks.py`.
"""
