"""Defines slim views of a StatefulSet and of its ControllerRevisions, and the record of its partition."""

from datetime import datetime
from typing import NamedTuple

import msgspec
from msgspec import Raw, field

from rollwise.api.core import Workload, decode_workload
from rollwise.api.decoding import decode, detach_template
from rollwise.api.meta import ObjectMeta, format_time, parse_time, shrink
from rollwise.api.names import MANAGED_BY
from rollwise.api.values import parse_int, scaled_value
from rollwise.api.wire import NO_TEMPLATE, ApiStruct

REVISION_LABEL = "controller-revision-hash"
"""On a StatefulSet's pod: the name of its ControllerRevision."""
REVISION_HASH_LABEL = "controller.kubernetes.io/hash"
"""On a StatefulSet's ControllerRevisions. Those of a DaemonSet do not have it."""
PARTITION_RECORD = "rollwise.dev/partition"
"""On a StatefulSet: a `PartitionRecord`."""
HELD_PARTITION = 1_000_000
"""A partition above every pod, however the set is scaled. Under it a new template replaces no pod."""


class PartitionRecord(NamedTuple):
    """The partition that Rollwise last set, and the last time that it found another."""

    partition: int
    reset_to: int = 0
    reset_at: datetime | None = None
    reset_by: str = ""
    """The field manager that had set it, if that is known."""
    lowered_from: int | None = None
    """For a lower partition, which is recorded ahead of its write: the one until then."""

    def __str__(self) -> str:
        reset = f" {self.reset_to} {format_time(self.reset_at)} {self.reset_by}" if self.reset_at else ""
        earlier = "" if self.lowered_from is None else f"/{self.lowered_from}"
        return f"{self.partition}{earlier}{reset}".rstrip()


class RollingUpdate(ApiStruct, frozen=True, kw_only=True):
    partition: int | None = None
    max_unavailable: int | str = 1


class UpdateStrategy(ApiStruct, frozen=True, kw_only=True):
    type: str = "RollingUpdate"
    rolling_update: RollingUpdate = RollingUpdate()


class Ordinals(ApiStruct, frozen=True, kw_only=True):
    start: int = 0


class StatefulSetSpec(ApiStruct, frozen=True, kw_only=True):
    """The fields of a StatefulSet's spec that a `Workload` does not have."""

    update_strategy: UpdateStrategy = UpdateStrategy()
    min_ready_seconds: int = 0
    ordinals: Ordinals = Ordinals()


class StatefulSetStatus(ApiStruct, frozen=True, kw_only=True):
    observed_generation: int = 0
    current_revision: str = ""
    update_revision: str = ""
    replicas: int = 0
    ready_replicas: int = 0
    available_replicas: int = 0
    current_replicas: int = 0
    updated_replicas: int = 0


class StatefulSet(Workload, frozen=True, kw_only=True):
    """A StatefulSet that a `workloadRef` can point at."""

    spec: StatefulSetSpec = StatefulSetSpec()
    status: StatefulSetStatus = StatefulSetStatus()
    partition_manager: str = ""
    """The field manager that last set the partition. It is not stored in the cluster in this form."""

    @property
    def size(self) -> int:
        return 1 if self.replicas is None else self.replicas

    @property
    def partition(self) -> int:
        """How many pods, from the lowest ordinal, Kubernetes keeps at `currentRevision`."""
        return self.spec.update_strategy.rolling_update.partition or 0

    @property
    def max_unavailable(self) -> int:
        """How many pods an update may have down at once. Kubernetes rounds a percentage down, but not to 0."""
        return max(1, scaled_value(self.spec.update_strategy.rolling_update.max_unavailable, self.size, round_up=False))

    @property
    def managed_by(self) -> str:
        """The name of the Rollout that has claimed it, or ""."""
        return self.metadata.annotations.get(MANAGED_BY, "")

    @property
    def record(self) -> PartitionRecord | None:
        """The record of its partition, unless it has none that can be read."""
        partition, reset_to, reset_at, reset_by = [
            *self.metadata.annotations.get(PARTITION_RECORD, "").split(maxsplit=3),
            *[""] * 4,
        ][:4]
        partition, _, earlier = partition.partition("/")
        if (number := parse_int(partition)) is None or not 0 <= number <= HELD_PARTITION:
            return None
        return PartitionRecord(number, parse_int(reset_to) or 0, parse_time(reset_at), reset_by, parse_int(earlier))

    @property
    def is_observed(self) -> bool:
        """Whether Kubernetes has written the status for the present spec."""
        return self.status.observed_generation >= self.metadata.generation

    @property
    def is_all_current(self) -> bool:
        """Whether the status says that every pod has the present template."""
        status = self.status
        has_one_revision = status.current_revision == status.update_revision
        return self.is_observed and has_one_revision and status.updated_replicas >= status.replicas

    def ordinal_of(self, pod: ObjectMeta) -> int | None:
        """Returns a pod's ordinal, or None if it is not this set's. An ownerless one is about to be adopted."""
        name, _, ordinal = pod.name.rpartition("-")
        is_own = name == self.metadata.name and self._may_own(pod) and REVISION_LABEL in pod.labels
        return int(ordinal) if is_own and ordinal.isdecimal() else None

    def has_revision(self, revision: ObjectMeta) -> bool:
        """Tells whether a ControllerRevision is this set's, or is about to be adopted by it."""
        is_selected = self.selector is not None and self.selector.matches(revision.labels)
        return is_selected and self._may_own(revision) and set_name_of(revision) == self.metadata.name

    def _may_own(self, child: ObjectMeta) -> bool:
        return child.controller is None or child.controller.uid == self.metadata.uid


class _RevisionSpec(ApiStruct, frozen=True, kw_only=True):
    template: Raw = NO_TEMPLATE


class _RevisionData(ApiStruct, frozen=True, kw_only=True):
    spec: _RevisionSpec = _RevisionSpec()


class ControllerRevision(ApiStruct, frozen=True, kw_only=True):
    """One pod template that a StatefulSet has had. Kubernetes makes, renumbers and deletes these."""

    metadata: ObjectMeta
    revision: int = 0
    data: _RevisionData = _RevisionData()

    @property
    def template(self) -> dict[str, object]:
        """Its pod template, without the directive that makes it a patch."""
        stored = msgspec.json.decode(self.data.spec.template or b"{}")
        return {key: value for key, value in stored.items() if key != "$patch"} if isinstance(stored, dict) else {}


class _FieldsEntry(ApiStruct, frozen=True, kw_only=True):
    manager: str = ""
    fields_v1: Raw = field(default=NO_TEMPLATE, name="fieldsV1")


class _ManagedMetadata(ApiStruct, frozen=True, kw_only=True):
    managed_fields: tuple[_FieldsEntry, ...] = ()


class _StoredSet(ApiStruct, frozen=True, kw_only=True):
    metadata: _ManagedMetadata
    spec: StatefulSetSpec = StatefulSetSpec()
    status: StatefulSetStatus = StatefulSetStatus()


_SET = msgspec.json.Decoder(_StoredSet)
_REVISION = msgspec.json.Decoder(ControllerRevision)


def set_name_of(revision: ObjectMeta) -> str:
    """Returns the name of the StatefulSet after which a ControllerRevision is named."""
    return revision.name.rpartition("-")[0]


def decode_stateful_set(data: bytes | Raw) -> StatefulSet:
    """Decodes a StatefulSet. Raises FieldDecodeError."""
    stored = decode(_SET, data)
    managers = (entry.manager for entry in stored.metadata.managed_fields if b'"f:partition"' in bytes(entry.fields_v1))
    return StatefulSet(
        **msgspec.structs.asdict(decode_workload(data)),
        spec=stored.spec,
        status=stored.status,
        partition_manager=next(managers, ""),
    )


def decode_controller_revision(data: bytes | Raw) -> ControllerRevision:
    """Decodes a StatefulSet's ControllerRevision. Raises FieldDecodeError."""
    revision = decode(_REVISION, data)
    shrink(revision.metadata)
    spec = _RevisionSpec(template=detach_template(revision.data.spec.template))
    return msgspec.structs.replace(revision, data=_RevisionData(spec=spec))
