"""The clients, caches and recorders that every controller works with."""

import json
import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Protocol

from rollwise.api import kinds, names
from rollwise.api.kinds import Kind
from rollwise.api.meta import ObjectMeta
from rollwise.api.rollout import Rollout
from rollwise.api.validation import workload_kind
from rollwise.isolation.worker import Worker
from rollwise.kube.client import Client
from rollwise.kube.errors import ApiError
from rollwise.kube.resources import Key, key_of
from rollwise.plan.writes import REFUSED_REQUEST, Event, RouterWrite, Write
from rollwise.runtime.caches import Caches
from rollwise.runtime.events import EventRecorder
from rollwise.runtime.logs import object_fields
from rollwise.runtime.metrics import Metrics
from rollwise.runtime.options import Options

log = logging.getLogger(__name__)


_Child = tuple[Kind, Key]


class DependencyErrors:
    """What holds each Rollout up from outside its own plan, so that its status can name that too.

    An AnalysisRun whose status may not be written cannot report that itself, and a cache that may not be filled only
    looks quiet.
    """

    def __init__(self, caches: Caches) -> None:
        self._caches = caches
        self._messages: dict[Key, dict[_Child, str]] = {}
        self._rollout_of: dict[_Child, Key] = {}

    def record(self, kind: Kind, key: Key, problems: Sequence[str]) -> None:
        """Stores what the last reconcile of a run or an Experiment could not do, and queues its Rollout at a change."""
        child = kind, key
        previous_rollout, previous_message = self._rollout_of.get(child), self._drop(child)
        if problems and (rollout := self._owning_rollout(kind, key)):
            message = f"{kind.kind} {key[1]} {problems[0]}"
            self._messages.setdefault(rollout, {})[child], self._rollout_of[child] = message, rollout
            if message != previous_message:
                self._caches.enqueue(kinds.ROLLOUT, rollout)
        elif previous_rollout:
            self._caches.enqueue(kinds.ROLLOUT, previous_rollout)

    def clear(self) -> None:
        """Forgets all errors at the end of a term.

        Those of a run that is deleted before the next would stay for good.
        """
        self._messages.clear()
        self._rollout_of.clear()

    def of_rollout(self, rollout: Rollout, notifications_error: ApiError | None) -> list[str]:
        """Lists the messages for the Rollout's status: forbidden watches, its children's errors, and notifications."""
        errors = ((kind, self._caches.forbidden(kind)) for kind in _kinds_needed_by(rollout))
        return [
            *(f"cannot follow its {kind.plural}: {error}" for kind, error in errors if error),
            *sorted(self._messages.get(key_of(rollout.metadata), {}).values()),
            *self._notification_errors(rollout, notifications_error),
        ]

    def _notification_errors(self, rollout: Rollout, error: ApiError | None) -> Iterator[str]:
        if error and any(name.startswith(names.SUBSCRIBING) for name in rollout.metadata.annotations):
            yield f"cannot read the settings of its notifications: {error}"

    def _drop(self, child: _Child) -> str | None:
        """Removes the child's message, and returns it."""
        if (rollout := self._rollout_of.pop(child, None)) is None:
            return None
        message = self._messages[rollout].pop(child)
        if not self._messages[rollout]:
            del self._messages[rollout]
        return message

    def _owning_rollout(self, kind: Kind, key: Key) -> Key | None:
        """Returns the key of the Rollout that owns the child, directly or through an Experiment."""
        child = (self._caches.runs if kind is kinds.ANALYSIS_RUN else self._caches.experiments).get(*key)
        owner = child.metadata.controller if child else None
        if owner and owner.kind == kinds.EXPERIMENT.kind and kind is kinds.ANALYSIS_RUN:
            return self._owning_rollout(kinds.EXPERIMENT, (key[0], owner.name))
        return (key[0], owner.name) if owner and owner.kind == kinds.ROLLOUT.kind else None


class Notifier(Protocol):
    """What the runtime needs of notifications."""

    async def start(self) -> None:
        """Starts its watches, and returns once it would miss no Event."""

    def forbidden(self) -> ApiError | None:
        """Returns the 403 that keeps it from reading its settings, if there is one."""

    def begin_term(self) -> None:
        """Starts sending, since this process now leads."""

    async def end_term(self, *, may_write: bool) -> None:
        """Stops sending. `may_write` is whether the Lease is still held, so that what is pending may go out."""

    def rollout_changed(self, key: Key) -> None:
        """Is called when a Rollout, or an object that it depends on, has changed."""

    def event_recorded(self, rollout: ObjectMeta, event: Event, before: Rollout | None) -> None:
        """Is called for each Event on a Rollout. `before` is the Rollout before the write that the Event reports."""


@dataclass(frozen=True)
class ControllerContext:
    """What the manager gives to each controller."""

    client: Client
    """For writes and live reads. It has a `--qps` budget, and stops writing the moment that the Lease is lost."""
    reader: Client
    """For watches, which must not wait behind writes."""
    caches: Caches
    recorder: EventRecorder
    metrics: Metrics
    options: Options
    now: Callable[[], datetime]
    """Returns the wall-clock time."""
    dependency_errors: DependencyErrors
    notifier: Notifier | None = None
    worker: Worker = field(default_factory=Worker)
    """Computes what a tenant could make too slow for the event loop."""

    def seconds_until(self, moment: datetime | None) -> float | None:
        """Returns the seconds from now to `moment`, or None if there is none."""
        return (moment - self.now()).total_seconds() if moment else None

    def record_write(
        self, kind: Kind, metadata: ObjectMeta, write: Write | RouterWrite, before: Rollout | None = None
    ) -> None:
        """Records the Events of a write that has succeeded, and logs it. `before` is the Rollout as it was planned for.

        Each decision gets one line at info level: its Event, a new phase or message, or else what the write was for.
        """
        for event in write.events:
            self.record_event(kind, metadata, event, before)
        for line in write.log if isinstance(write, Write) else ():
            _log(logging.INFO, kind, metadata, line)
        if self.notifier and before:
            self.notifier.rollout_changed(key_of(metadata))
        body = write.body if isinstance(write, Write) and write.seen.uid == metadata.uid else None
        if not (isinstance(body, dict) and "status" in body):
            _log(logging.DEBUG if write.events else logging.INFO, kind, metadata, f"did {write.key}")
        elif changes := [
            f"{field} is now: {text}" for field in ("phase", "message") if (text := body["status"].get(field))
        ]:
            _log(logging.INFO, kind, metadata, "; ".join(changes))
        else:
            _log(logging.DEBUG, kind, metadata, f"did {write.key}")

    def record_event(self, kind: Kind, metadata: ObjectMeta, event: Event, before: Rollout | None = None) -> None:
        """Logs and posts an Event. One on a Rollout is also counted, and passed to the notifier."""
        level = logging.WARNING if event.warning else logging.INFO
        _log(level, kind, metadata, event.message, event_reason=event.reason)
        annotations = {REFUSED_REQUEST: json.dumps(event.refused._asdict())} if event.refused else None
        self.recorder.record(
            kind, metadata, event.reason, event.message, warning=event.warning, annotations=annotations
        )
        if kind is kinds.ROLLOUT:
            self.metrics.count_event(*key_of(metadata), "Warning" if event.warning else "Normal", event.reason)
            if self.notifier:
                self.notifier.event_recorded(metadata, event, before)


def _log(level: int, kind: Kind, metadata: ObjectMeta, message: str, **fields: str) -> None:
    if log.isEnabledFor(level):
        key = key_of(metadata)
        log.log(level, "%s %s/%s: %s", kind.kind, *key, message, extra=object_fields(kind.kind, key, **fields))


def _kinds_needed_by(rollout: Rollout) -> Iterator[Kind]:
    """Yields the kinds that must be watched for this Rollout to make progress."""
    spec = rollout.spec
    yield from (kinds.ROLLOUT, kinds.REPLICA_SET)
    if spec.service_names:
        yield kinds.SERVICE
    if spec.workload_ref and (workload := workload_kind(spec.workload_ref)):
        yield workload
    if spec.strategy.canary and any(step.experiment for step in spec.strategy.canary.steps):
        yield kinds.EXPERIMENT
    for cluster_scope, _ in spec.template_refs:
        yield from (kinds.ANALYSIS_RUN, kinds.CLUSTER_ANALYSIS_TEMPLATE if cluster_scope else kinds.ANALYSIS_TEMPLATE)
