"""The stop delay: a `preStop` sleep that keeps a deleted pod serving until proxies have stopped sending to it.

Kubernetes sends SIGTERM and withdraws a pod's endpoint at the same moment, so an app that exits at once refuses the
requests that are still routed to it. The sleep is put into a new ReplicaSet's template after its hash has been taken.
The ReplicaSet records what was added, which is how it is told from a hook that a user wrote.
"""

import math
from functools import lru_cache
from typing import Any

import msgspec

from rollwise.api.core import ReplicaSet
from rollwise.api.meta import ObjectMeta
from rollwise.api.pod_template import same_template
from rollwise.api.values import parse_duration
from rollwise.nesting import decode_text

STOP_DELAY = "rollwise.dev/stop-delay"
"""On a Rollout or an Experiment: the setting."""
ADDED_STOP_DELAY = "rollwise.dev/added-stop-delay"
"""On a ReplicaSet: a `StopDelay`, as JSON. Argo Rollouts would copy the setting over a record with the same key."""

DEFAULT_SECONDS = 5
_LONGEST_SECONDS = 3600
_LONGEST_USUAL_RECORD = 256
_GRACE_PERIOD = "terminationGracePeriodSeconds"
_DEFAULT_GRACE_PERIOD = 30

_Json = dict[str, Any]


class StopDelay(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True, rename="camel"):
    """What is added to a pod template to delay its containers' stop."""

    seconds: int
    containers: tuple[str, ...]
    """The names of the containers that get the sleep."""
    grace_period: int
    """The template's own `terminationGracePeriodSeconds`, which grows by `seconds`."""
    edited_generation: int = 0
    """The ReplicaSet's generation after the delay was last taken out or put back, to find out why pods are denied."""

    def __str__(self) -> str:
        return msgspec.json.encode(self).decode()

    @property
    def hook(self) -> _Json:
        """Returns the `preStop` hook."""
        return {"sleep": {"seconds": self.seconds}}


class _Container(msgspec.Struct):
    name: str = ""
    lifecycle: _Json | None = None


class _PodSpec(msgspec.Struct):
    containers: tuple[_Container, ...] = ()


class _Template(msgspec.Struct):
    spec: _PodSpec = msgspec.field(default_factory=_PodSpec)


def asked_seconds(owner: ObjectMeta) -> int:
    """Returns the delay that a Rollout or an Experiment asks for. An invalid setting counts as the default."""
    seconds = parse_setting(owner)
    return DEFAULT_SECONDS if seconds is None else seconds


def parse_setting(owner: ObjectMeta) -> int | None:
    """Returns the setting in whole seconds, rounded up, or None if it is invalid."""
    if (text := owner.annotations.get(STOP_DELAY)) is None:
        return DEFAULT_SECONDS
    try:
        seconds = parse_duration(f"{text}s" if text.isdecimal() else text)
    except ValueError:
        return None
    return math.ceil(seconds) if 0 <= seconds <= _LONGEST_SECONDS else None


def stop_delay_for(template: _Json, seconds: int) -> StopDelay | None:
    """Returns what a template needs for a delay of `seconds`, or None if that is nothing.

    A container keeps its own `preStop`. Native sidecars need none, since the kubelet stops them after the other
    containers. A grace period of 0 asks for no hook to be run.
    """
    spec = template.get("spec") or {}
    grace_period = _DEFAULT_GRACE_PERIOD if spec.get(_GRACE_PERIOD) is None else int(spec[_GRACE_PERIOD])
    containers = filter(None, spec.get("containers") or ())
    unhooked = tuple(container.get("name") or "" for container in containers if not _pre_stop(container))
    if seconds <= 0 or grace_period <= 0 or not unhooked:
        return None
    return StopDelay(seconds=seconds, containers=unhooked, grace_period=grace_period)


def with_stop_delay(template: _Json, delay: StopDelay) -> _Json:
    """Returns the template with the sleep in its containers, and a grace period that is longer by as much."""
    containers = [
        _with_pre_stop(container, delay.hook) if container and container.get("name") in delay.containers else container
        for container in template["spec"]["containers"]
    ]
    changes = {"containers": containers, _GRACE_PERIOD: delay.grace_period + delay.seconds}
    return template | {"spec": template["spec"] | changes}


def without_stop_delay(template: _Json, rs: ReplicaSet) -> _Json:
    """Returns `template`, which is that of `rs`, without what Rollwise added to it."""
    delay, spec = recorded_stop_delay(rs), template.get("spec")
    if delay is None or not spec:
        return template
    containers = [
        _with_pre_stop(container, None)
        if container.get("name") in delay.containers and _pre_stop(container) == delay.hook
        else container
        for container in spec.get("containers") or ()
    ]
    return template | {"spec": spec | {"containers": containers, _GRACE_PERIOD: delay.grace_period}}


def as_authored(template: _Json, rs: ReplicaSet, present: msgspec.Raw) -> _Json:
    """Returns the template of `rs` without the delay, unless the Rollout's `present` template spells it out.

    The `undo` of Argo Rollouts' kubectl plugin copies the delay into the spec, and still means this ReplicaSet.
    """
    if ADDED_STOP_DELAY not in rs.metadata.annotations or same_template(present, template):
        return template
    return without_stop_delay(template, rs)


def recorded_stop_delay(rs: ReplicaSet) -> StopDelay | None:
    """Returns the delay that the ReplicaSet was meant to get, whether or not the cluster took it."""
    text = rs.metadata.annotations.get(ADDED_STOP_DELAY, "")
    return (_decode_usual if len(text) <= _LONGEST_USUAL_RECORD else _decode)(text) if text else None


def _decode(text: str) -> StopDelay | None:
    try:
        return decode_text(text, StopDelay)
    except msgspec.DecodeError:
        return None


_decode_usual = lru_cache(maxsize=256)(_decode)


def has_stop_delay(rs: ReplicaSet) -> bool:
    """Returns whether the ReplicaSet's template holds a sleep that Rollwise added."""
    if (delay := recorded_stop_delay(rs)) is None:
        return False
    containers = msgspec.json.decode(rs.spec.template, type=_Template).spec.containers
    return any(
        container.name in delay.containers and (container.lifecycle or {}).get("preStop") == delay.hook
        for container in containers
    )


def _pre_stop(container: _Json) -> Any:
    return (container.get("lifecycle") or {}).get("preStop")


def _with_pre_stop(container: _Json, hook: _Json | None) -> _Json:
    """Returns the container with that hook, or with none."""
    lifecycle = {key: value for key, value in (container.get("lifecycle") or {}).items() if key != "preStop"}
    if hook:
        lifecycle["preStop"] = hook
    others = {key: value for key, value in container.items() if key != "lifecycle"}
    return others | {"lifecycle": lifecycle} if lifecycle else others
