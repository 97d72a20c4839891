"""Lists the objects that a Rollout refers to, and holds those that have been found."""

from collections.abc import Callable, Container, Mapping, Sequence
from contextlib import suppress
from typing import Self

import msgspec
from msgspec import Struct, field, structs

from rollwise.api import kinds
from rollwise.api.analysis import Metric, decode_analysis_template
from rollwise.api.core import ReplicaSet, Service, Workload, decode_service, decode_workload
from rollwise.api.rollout import Rollout
from rollwise.api.stateful_set import decode_stateful_set
from rollwise.api.validation import refers_to_stateful_set, workload_kind
from rollwise.api.wire import NO_TEMPLATE
from rollwise.plan.analysis.limits import Memo
from rollwise.plan.analysis.templates import Templates, referenced_templates
from rollwise.routers.contract import Flags, Objects, Ref, RouteError
from rollwise.routers.registry import Plugins, valid_routers

_TEMPLATE_KINDS = {False: kinds.ANALYSIS_TEMPLATE, True: kinds.CLUSTER_ANALYSIS_TEMPLATE}


class Lookups(Struct, frozen=True, kw_only=True):
    """The objects that a Rollout refers to, as far as they were found, and the plugins that the controller has."""

    complete: bool = True
    """Whether an object or plugin that is absent here is known not to exist. Offline tools cannot know that."""
    read_error: str = ""
    """Why the workload, a Service or the stable ReplicaSet could not be read."""
    workload: Workload | None = None
    replica_sets: Sequence[ReplicaSet] = ()
    """The ReplicaSets that the Rollout owns."""
    services: Mapping[str, Service] = field(default_factory=dict)
    peers: Sequence[Rollout] = ()
    """The other members of its group."""
    templates: Templates = field(default_factory=dict)
    analysis_error: str = ""
    """Why templates, runs or Experiments could not be read."""
    memo: Memo = field(default_factory=Memo)
    inspect_metric: Callable[[Metric], str] = lambda _: ""
    """Returns what a metric's provider can tell to be wrong with it without measuring, or ""."""
    step_plugins: Container[str] = ()
    has_go_steps: bool = False
    router_flags: Flags = field(default_factory=Flags)
    router_plugins: Plugins = field(default_factory=dict)
    router_objects: Objects = field(default_factory=dict)
    router_errors: Mapping[str, str] = field(default_factory=dict)
    """Why one of a router's objects could not be read, by router."""

    def with_object(self, ref: Ref, data: bytes | msgspec.Raw) -> Self:
        """Returns a copy with one more of the objects that `references` has named."""
        if ref.kind == kinds.SERVICE:
            return structs.replace(self, services={**self.services, ref.name: decode_service(data)})
        if ref.kind in _TEMPLATE_KINDS.values():
            key = (not ref.kind.namespaced, ref.name)
            return structs.replace(self, templates={**self.templates, key: decode_analysis_template(data)})
        if ref.kind == kinds.STATEFUL_SET:
            return structs.replace(self, workload=decode_stateful_set(data))
        if ref.kind in (kinds.DEPLOYMENT, kinds.REPLICA_SET, kinds.POD_TEMPLATE):
            return structs.replace(self, workload=decode_workload(data))
        return structs.replace(self, router_objects={**self.router_objects, ref: msgspec.json.decode(data)})


def references(rollout: Rollout, found: Lookups) -> list[Ref]:
    """Returns every object that the Rollout refers to, as far as `found` shows.

    Templates and routers' objects name further ones, so call it again with those until it names nothing new.
    """
    namespace, workload = rollout.metadata.namespace, workload_reference(rollout)
    refs = [workload] if workload else []
    refs += (Ref(kinds.SERVICE, namespace, name) for name in rollout.spec.service_names)
    for cluster_scope, name in sorted(referenced_templates(rollout.spec.template_refs, found.templates)):
        refs += [Ref(_TEMPLATE_KINDS[cluster_scope], namespace, name)] if name else []
    for router in valid_routers(rollout, found.router_flags, found.router_plugins)[0]:
        with suppress(RouteError):  # `validate` comes upon it again.
            refs += router.needs(found.router_objects)
    return list(dict.fromkeys(refs))


def workload_reference(rollout: Rollout) -> Ref | None:
    """Returns the object that `workloadRef` points at, or None if there is none of a supported kind."""
    reference = rollout.spec.workload_ref
    kind = workload_kind(reference) if reference else None
    return Ref(kind, rollout.metadata.namespace, reference.name) if reference and kind and reference.name else None


def with_effective_template(rollout: Rollout, workload: Workload | None) -> Rollout:
    """Returns the Rollout with the template of its `workloadRef`, and that one's selector if it has none of its own.

    Writes to a Rollout are patches of single fields, so neither can leak into the stored object.
    """
    spec = rollout.spec
    if spec.workload_ref is None:
        return rollout
    takes_selector = spec.selector is None or refers_to_stateful_set(spec)  # Only the set's own finds all its pods.
    selector = workload.selector if workload and takes_selector else spec.selector
    template = workload.template if workload else NO_TEMPLATE
    return structs.replace(rollout, spec=structs.replace(spec, template=template, selector=selector))
