"""Compares what AWS load balancers have with the weights and the targets that they should have.

`routers/checks.py` defines the two checks. Their results have the reasons and the wording of Argo Rollouts' Events.
"""

import dataclasses
import logging

import msgspec

from rollwise.api import kinds, names
from rollwise.api.core import decode_pod
from rollwise.api.kinds import Kind
from rollwise.api.status import AlbStatus, AwsResource
from rollwise.controllers.routing.elb import AwsError, Elb, LoadBalancer
from rollwise.kube.client import Client
from rollwise.kube.errors import ApiError, KubeError
from rollwise.routers.checks import Check, CheckResult, TargetsCheck, WeightCheck
from rollwise.routers.contract import Flags, Json

log = logging.getLogger(__name__)

# The stock role may get these, but not EndpointSlices.
_ENDPOINTS = Kind("v1", "Endpoints", "endpoints")
_UNKNOWN = "unknown"


class ElbChecker:
    """Runs checks against AWS, with one client for all of them."""

    def __init__(self, client: Client, flags: Flags) -> None:
        self._client, self._flags, self._elb = client, flags, Elb()

    async def run(self, check: Check) -> CheckResult:
        """Runs a check once. Any error becomes a result."""
        try:
            if isinstance(check, WeightCheck):
                return await _verify_weights(self._elb, self._flags, check)
            return await _verify_targets(self._client, self._elb, self._flags, check)
        except Exception as error:
            service = check.canary_service if isinstance(check, WeightCheck) else check.service
            log.exception("Service %s/%s: unexpected error in verifying it", check.namespace, service)
            return _failed(service, _UNKNOWN, repr(error))


async def _verify_weights(elb: Elb, flags: Flags, check: WeightCheck) -> CheckResult:
    """Checks that every load balancer behind an Ingress has applied the Ingress's weights."""
    found = [
        result for host in check.hostnames if host and (result := await _verify_load_balancer(elb, flags, check, host))
    ]
    if not found:
        return CheckResult(verified=False, reason="", message=f"Ingress {check.ingress} has no load balancer yet")
    return _first_unverified(found)


async def _verify_load_balancer(elb: Elb, flags: Flags, check: WeightCheck, hostname: str) -> CheckResult | None:
    """Checks the weights of one load balancer. Returns None if its type has no weights."""
    try:
        balancer = await elb.load_balancer(hostname, flags.alb_tag_key_resource_id)
    except AwsError as error:
        return _failed(check.canary_service, _UNKNOWN, error)
    if balancer is None:
        return CheckResult(
            verified=False, reason="LoadBalancerNotFound", message=f"Failed to find load balancer: {hostname}"
        )
    if not balancer.has_weights:
        return None
    status = AlbStatus(
        ingress=check.ingress,
        load_balancer=balancer.resource,
        canary_target_group=_target_group(balancer, check, check.canary_service),
        stable_target_group=_target_group(balancer, check, check.stable_service),
    )
    return dataclasses.replace(_compare_weights(balancer, check), alb=status)


def _compare_weights(balancer: LoadBalancer, check: WeightCheck) -> CheckResult:
    """Compares the wanted weights with those of each rule that splits traffic with the canary.

    Stable's weight is compared too, since only that shows that an experiment's share has come back.
    """
    wanted = {check.canary_service: 0} | dict(check.weights)
    arns = {name: group.arn for name in wanted if (group := _target_group(balancer, check, name))}
    # A rule with a single target group is a header route, or a path that is not part of the update.
    splits = [
        forward for forward in balancer.forwards if len(forward) > 1 and arns.get(check.canary_service) in forward
    ]
    if not splits:
        stable = arns.get(check.stable_service, "")
        is_served = any(stable in forward for forward in balancer.forwards)
        splits = [{stable: wanted.get(check.stable_service, 0)} if is_served else {}]
    found = []
    for service, weight in wanted.items():
        arn = arns.get(service, _UNKNOWN)
        current = next((split.get(arn, 0) for split in splits if split.get(arn, 0) != weight), weight)
        role = "stable" if service == check.stable_service else "canary"
        found.append(
            _verified(service, arn, f"{role} weight {weight} set")
            if current == weight
            else _unverified(service, arn, f"{role} weight {weight} not yet set (current: {current})")
        )
    return _first_unverified(found)


def _target_group(balancer: LoadBalancer, check: WeightCheck, service: str) -> AwsResource | None:
    """Returns a Service's target group, by the tag that the load balancer's controller gives it."""
    return balancer.target_groups.get(f"{check.namespace}/{check.ingress}-{service}:{check.port}")


async def _verify_targets(client: Client, elb: Elb, flags: Flags, check: TargetsCheck) -> CheckResult:
    """Checks that a Service's endpoints are registered in the target groups that are bound to it."""
    try:
        return await _verify_bindings(client, elb, flags, check)
    except KubeError as error:
        return _failed(check.service, _UNKNOWN, error)


async def _verify_bindings(client: Client, elb: Elb, flags: Flags, check: TargetsCheck) -> CheckResult:
    """Does the work of `_verify_targets`, and raises KubeError if the cluster cannot be read."""
    service = msgspec.json.decode(await client.get(kinds.SERVICE, check.namespace, check.service))["spec"]
    bound = [
        (binding.get("targetGroupARN", ""), port)
        for binding in await _bindings(client, flags, check)
        for port in service.get("ports", ())
        if binding["serviceRef"].get("port") in (port["port"], port.get("name", ""))
    ]
    if not bound:
        return CheckResult(verified=True, reason="", message=f"No target group is bound to the pods of {check.service}")
    subsets = msgspec.json.decode(await client.get(_ENDPOINTS, check.namespace, check.service)).get("subsets") or []
    if not await _endpoints_are_current(client, check, service, subsets):
        return _unverified(check.service, bound[0][0], f"its endpoints are not yet those of {check.pod_hash}")
    return _first_unverified(
        [await _verify_registration(elb, check, arn, _targets(subsets, port)) for arn, port in bound]
    )


async def _bindings(client: Client, flags: Flags, check: TargetsCheck) -> list[Json]:
    """Returns the specs of the Service's TargetGroupBindings that register pods.

    With the type `instance` the targets are nodes, whatever the Service selects.
    """
    kind = Kind(flags.aws_target_group_binding_api_version, "TargetGroupBinding", "targetgroupbindings")
    try:
        page = await client.list(kind, check.namespace, msgspec.json.decode)
    except ApiError as error:
        if error.code != 404:
            raise
        return []
    specs = (binding.get("spec", {}) for binding in page.items)
    return [
        spec
        for spec in specs
        if spec.get("targetType") == "ip" and spec.get("serviceRef", {}).get("name") == check.service
    ]


async def _endpoints_are_current(client: Client, check: TargetsCheck, service: Json, subsets: list[Json]) -> bool:
    """Tells whether the Service's endpoints are those of the revision that the check is about.

    Endpoints follow a selector with a delay, and the previous revision's are already registered.
    """
    if service.get("selector", {}).get(names.HASH_LABEL) != check.pod_hash:
        return False
    labels = ",".join(f"{name}={value}" for name, value in service["selector"].items())
    pods = (await client.list(kinds.POD, check.namespace, decode_pod, labels=labels)).items
    addresses = [address for subset in subsets for address in subset.get("addresses", ())]
    if not addresses:
        return not any(pod.ready_since for pod in pods)
    behind = {address["targetRef"].get("name") for address in addresses if "targetRef" in address}
    return behind <= {pod.metadata.name for pod in pods}


def _targets(subsets: list[Json], service_port: Json) -> set[tuple[str, int]]:
    """Returns the address and port of each endpoint behind one port of the Service.

    An endpoint's port has the name of the Service's port, and the number that `targetPort` resolved to.
    """
    return {
        (address["ip"], port["port"])
        for subset in subsets
        for port in subset.get("ports", ())
        if port.get("name", "") == service_port.get("name", "")
        for address in subset.get("addresses", ())
    }


async def _verify_registration(elb: Elb, check: TargetsCheck, arn: str, expected: set[tuple[str, int]]) -> CheckResult:
    """Checks that all expected targets are registered in one target group."""
    try:
        registered = expected & await elb.registered_targets(arn)
    except AwsError as error:
        return _failed(check.service, arn, error)
    if registered == expected:
        return _verified(check.service, arn, f"{len(registered)} endpoints registered")
    return _unverified(check.service, arn, f"{len(registered)}/{len(expected)} endpoints registered")


def _verified(service: str, target_group: str, detail: str) -> CheckResult:
    message = f"Service {service} (TargetGroup {target_group}) verified: {detail}"
    return CheckResult(verified=True, reason="TargetGroupVerified", message=message)


def _unverified(service: str, target_group: str, detail: str) -> CheckResult:
    message = f"Service {service} (TargetGroup {target_group}) not verified: {detail}"
    return CheckResult(verified=False, reason="TargetGroupUnverified", message=message)


def _failed(service: str, target_group: str, error: object) -> CheckResult:
    message = f"Failed to verify Service {service} (TargetGroup {target_group}): {error}"
    return CheckResult(verified=False, reason="TargetGroupVerifyError", message=message)


def _first_unverified(results: list[CheckResult]) -> CheckResult:
    """Returns the first result that is not verified, or else the first of all."""
    return next((result for result in results if not result.verified), results[0])
