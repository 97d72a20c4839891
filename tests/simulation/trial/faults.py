"""The faults that a story can inject: in requests, watches, processes, clocks, pods, etcd and admission policies.

Each public method of `Faults` and `Policies` is a move, which saved stories and histories call by that name.
"""

from collections import Counter
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass

from rollwise.offline.cluster import Backup, Cluster
from rollwise.offline.cluster.objects import Json, apply_merge_patch, get_in, image_of
from rollwise.offline.cluster.server import RequestInfo, StatusError
from rollwise.offline.transport import Deliver, SimulatedResponse, SimulatedTransport, WriteInterceptor
from tests.simulation.referee import Referee, SharedState
from tests.simulation.referee.approvals import Ledger
from tests.simulation.referee.facts import status
from tests.simulation.referee.proxies import ROUTERS
from tests.simulation.referee.steady_state import BROKEN_IMAGE
from tests.simulation.trial.controllers import ControllerDeployment
from tests.simulation.trial.story import plurals

INJECTED = "an injected refusal"

_REASONS = {403: "Forbidden", 409: "Conflict", 429: "TooManyRequests", 500: "InternalError"}


class Faults:
    """Injects faults into the cluster and the controllers.

    `nth` counts the controllers' writes from now on, or names the kind of the next one. `side` is `new` or `stable`.
    """

    def __init__(
        self, cluster: Cluster, controllers: ControllerDeployment, referees: list[Referee], log: Callable[[str], None]
    ) -> None:
        """Pods fail in the namespace of the first referee."""
        self.ends_at = 0.0
        """When the last fault that ends by itself does."""
        self._cluster, self._store, self._clock = cluster, cluster.store, cluster.clock
        self._controllers, self._referees, self._facts, self._log = controllers, referees, referees[0].facts, log
        self._writes = 0
        self._interceptors: dict[int | str, WriteInterceptor] = {}
        self._refused_until: dict[str, float] = {}
        self._sick: set[str] = set()
        self._denied: set[str] = set()
        self._write_delays: dict[str, float] = {}
        self._backup: tuple[Backup, list[Ledger]] | None = None
        self._offsets = [0.0]
        controllers.on_start.append(self._attach)
        cluster.kubelet.start_only(self._can_start)
        cluster.replica_sets.admit_only(lambda pod: image_of(pod) not in self._denied)

    def stop(self) -> None:
        """Ends every fault, at once or by `ends_at`. Only clocks stay wrong."""
        self._interceptors.clear()
        self._sick.clear()
        self._denied.clear()
        self._end_after(max(self._write_delays.values(), default=0), lambda: None)
        self._write_delays.clear()
        self._cluster.kubelet.start_only(self._can_start)
        self._cluster.kubelet.set_room(None)
        self._cluster.replica_sets.set_quota(None)
        for process in self._controllers.running:
            self._end_after(max(process.transport.lags.values(), default=0), process.transport.lags.clear)

    # Requests.

    def crash_after_write(self, nth: int | str, restart_after: float) -> None:
        """Kills the controller just after its write is stored."""

        def crash(transport: SimulatedTransport, _: RequestInfo, deliver: Deliver) -> None:
            deliver(0)
            self._log(f"{transport.name} is killed")
            self._controllers.kill(transport, restart_after)

        self._intercept_write(nth, crash)

    def lose_answer(self, nth: int | str, code: int = 0) -> None:
        """Stores a write, and then breaks the connection or, given a code, responds with that error."""

        def lose(transport: SimulatedTransport, address: RequestInfo, deliver: Deliver) -> SimulatedResponse | None:
            deliver(0)
            self._log(f"the answer to {transport.name} is lost")
            return self._refusal(code, address) if code else None

        self._intercept_write(nth, lose)

    def land_late(self, nth: int | str, seconds: float) -> None:
        """Delays a write by `seconds`, while its sender sees the connection break."""

        def hang(transport: SimulatedTransport, address: RequestInfo, deliver: Deliver) -> None:
            self._log(f"a write of {transport.name} to {address.plural} hangs for {seconds} s")
            self._facts.record.may_lack_standing |= address.plural == "replicasets"
            since, lost = self._store.version, self._cluster.versions.lost
            # A restore restarts the API server, which ends whatever hangs.
            self._end_after(seconds, lambda: self._cluster.versions.lost == lost and deliver(since))

        self._intercept_write(nth, hang)

    def fail_writes(self, nth: int, code: int, count: int) -> None:
        """Responds to `count` writes in a row with this error, and stores none of them."""
        if code == 429:  # The client sends the same write again, a second after each.
            self._note_slow_write(count)
        for number in range(self._writes + nth, self._writes + nth + count):
            self._interceptors[number] = lambda _transport, address, _deliver: self._refusal(code, address)

    def refuse(self, kind: str, seconds: float) -> None:
        """Refuses every write of a kind with 403, for `seconds`."""
        self._refused_until |= dict.fromkeys(plurals(kind), self._clock.now + seconds)
        self._end_after(seconds, lambda: None)

    def slow_writes(self, kind: str, seconds: float) -> None:
        """Delays each write of a kind, as a slow webhook does."""
        self._write_delays |= dict.fromkeys(plurals(kind), seconds)
        self._note_slow_write(seconds)

    # Watches.

    def lag(self, kind: str, seconds: float, whose: str) -> None:
        """Delays the watch events of a kind, for `all` processes or for those on `standby`."""
        for process in self._controllers.running:
            if whose == "all" or process is not self._controllers.leader:
                process.transport.lags |= dict.fromkeys(plurals(kind), seconds)

    def expire_watches(self) -> None:
        """Compacts etcd's history and breaks every watch, so that informers must list again."""
        self._cluster.versions.compacted = self._store.version
        for process in self._controllers.running:
            process.transport.break_watches()

    # Processes.

    def stop_leader(self) -> None:
        """Terminates the leader gracefully, and starts another process."""
        if leader := self._controllers.leader:
            self._controllers.replace(leader)

    def hand_over_lagging(self, kind: str, seconds: float) -> None:
        """Makes the standby take over before it has seen the leader's last writes."""
        self.lag(kind, 3 * seconds, "standby")
        self._end_after(seconds, self.stop_leader)

    def freeze_leader(self, nth: int | str, seconds: float) -> None:
        """Freezes the leader for `seconds`: at once if `nth` is 0, or else in the middle of a plan."""

        def freeze() -> None:
            if leader := self._controllers.leader:
                self._log(f"{leader.transport.name} is frozen for {seconds} s")
                leader.loop.freeze()
                self._note_slow_write(seconds)
                self._end_after(seconds, leader.loop.thaw)

        def freeze_after(_transport: SimulatedTransport, _address: RequestInfo, deliver: Deliver) -> SimulatedResponse:
            freeze()
            return deliver(0)

        if nth:
            self._intercept_write(nth, freeze_after)
        else:
            freeze()

    def cut_off_leader(self, seconds: float) -> None:
        """Cuts the leader's connection to the API server for `seconds`."""
        if leader := self._controllers.leader:
            leader.transport.is_disconnected = True
            leader.transport.break_watches()
            self._end_after(
                seconds,
                lambda: setattr(
                    leader.transport, "is_disconnected", leader.is_ending and leader.transport.is_disconnected
                ),
            )

    def skew_clock(self, seconds: float) -> None:
        """Sets the leader's wall clock off by `seconds`."""
        if leader := self._controllers.leader:
            leader.offset = seconds
            self._offsets.append(seconds)
            self._facts.record.clock_spread = max(self._offsets) - min(self._offsets)

    # Pods.

    def sicken(self, side: str, pods: int) -> None:
        """Makes so many of a side's pods fail, and keeps any more of them from starting."""
        self._sick.add(self._image(side))
        self.flap(side, pods, 0)

    def flap(self, side: str, pods: int, seconds: float) -> None:
        """Makes so many of a side's pods unready for `seconds`."""
        for name in self._cluster.kubelet.ready_pods(self._image(side))[:pods]:
            self._cluster.kubelet.crash(name, seconds)

    def restart_containers(self, side: str, pods: int, times: int) -> None:
        """Raises the restart count of so many of a side's pods."""
        for name in self._cluster.kubelet.ready_pods(self._image(side))[:pods]:
            self._cluster.kubelet.count_restarts(name, times)

    def kill_pods(self, side: str, pods: int) -> None:
        """Deletes so many of a side's ready pods."""
        for name in self._cluster.kubelet.ready_pods(self._image(side))[:pods]:
            self._store.delete("pods", name)

    def limit_pods(self, by: str, spare: int) -> None:
        """Leaves room for only `spare` more pods, `by` a `quota` or by full `nodes`."""
        limit = self._cluster.replica_sets.set_quota if by == "quota" else self._cluster.kubelet.set_room
        limit(len(self._store.all("pods")) + spare)

    def deny_pods(self, side: str) -> None:
        """Makes a policy refuse a side's new pods, though there is room."""
        self._denied.add(self._image(side))

    # etcd.

    def back_up_etcd(self) -> None:
        """Saves the cluster's state, and the referees' ledgers with it."""
        if all(referee.facts.rollout for referee in self._referees):  # Or nobody would create it again.
            self._backup = self._cluster.back_up(), [deepcopy(referee.approvals.ledger) for referee in self._referees]

    def restore_etcd(self, outage: float) -> None:
        """Restores the backup, the referees' ledgers too, and keeps the API server down for `outage` seconds."""
        if self._backup is None or self._cluster.server.is_down:
            return
        self._cluster.server.is_down = True
        for process in self._controllers.alive:
            process.transport.break_watches()
        backup, ledgers = self._backup
        self._cluster.restore(backup)
        for referee, ledger in zip(self._referees, ledgers, strict=True):
            referee.approvals.ledger = deepcopy(ledger)
        self._end_after(outage, lambda: setattr(self._cluster.server, "is_down", False))

    def _note_slow_write(self, seconds: float) -> None:
        """Tells the referee that a write may now land so much later than it was decided."""
        self._facts.record.slowest_write = max(self._facts.record.slowest_write, seconds)

    def _intercept_write(self, nth: int | str, interceptor: WriteInterceptor) -> None:
        self._interceptors[nth if isinstance(nth, str) else self._writes + nth] = interceptor

    def _attach(self, transport: SimulatedTransport) -> None:
        transport.interceptor, transport.write_delays = self._intercept, self._write_delays

    def _intercept(
        self, transport: SimulatedTransport, address: RequestInfo, deliver: Deliver
    ) -> SimulatedResponse | None:
        """Applies to one write whichever fault was set for it, or delivers it."""
        self._writes += 1
        if self._refused_until.get(address.plural, 0) > self._clock.now:
            return self._refusal(403, address)
        kind = "routers" if address.plural in ROUTERS else address.plural
        interceptor = self._interceptors.pop(self._writes, None) or self._interceptors.pop(kind, None)
        return interceptor(transport, address, deliver) if interceptor else deliver(0)

    def _refusal(self, code: int, address: RequestInfo) -> SimulatedResponse:
        self._log(f"a write to {address.plural} is answered with {code}")
        self._facts.record.may_lack_standing |= address.plural == "replicasets"
        return SimulatedResponse(code, StatusError(code, _REASONS[code], INJECTED).status, 1 if code == 429 else None)

    def _end_after(self, seconds: float, end: Callable[[], object]) -> None:
        """Calls `end` after `seconds`, and counts the faults as lasting until then."""
        self.ends_at = max(self.ends_at, self._clock.now + seconds)
        self._clock.after(seconds, end)

    def _image(self, side: str) -> str:
        return self._facts.image(status(self._facts.rollout).get("stableRS" if side == "stable" else "currentPodHash"))

    def _can_start(self, pod: Json) -> bool:
        return not image_of(pod).startswith(BROKEN_IMAGE) and image_of(pod) not in self._sick


COPIED = "example.com/team"
"""An annotation of the Rollout, which the controller copies to its ReplicaSets."""

_ANNOTATION = "metadata.annotations."
_STANDING = ("metadata", "annotations", "rollwise.dev/standing")
_CODES = {"refuse": (403, "Forbidden"), "fail": (500, "InternalError")}


@dataclass(frozen=True)
class Policy:
    """An admission policy that applies to one field of one kind of the controller's writes."""

    kind: str
    field: str
    """`create`, `delete`, or a dotted path such as `spec.replicas` or `metadata.annotations.rollwise.dev/draining`."""
    effect: str
    """`refuse` or `fail` the write, `drop` the change to the field, or `alter`: drop it, and change another field."""

    @property
    def is_reported(self) -> bool:
        """Whether the API server says what it has done."""
        return self.effect in _CODES

    @property
    def is_of_housekeeping(self) -> bool:
        """Whether no step of an update needs the write."""
        return self.kind == "replicasets" and self.field in ("delete", f"{_ANNOTATION}{COPIED}")

    @property
    def path(self) -> list[str]:
        """The keys that lead to the field. An annotation's key may itself hold dots."""
        if self.field.startswith(_ANNOTATION):
            return ["metadata", "annotations", self.field.removeprefix(_ANNOTATION)]
        return self.field.split(".")

    def meets(self, address: RequestInfo, old: Json | None, new: Json | None) -> bool:
        """Returns whether the policy applies to a write that changes `old` to `new`."""
        if address.plural not in plurals(self.kind):
            return False
        if old is None or new is None:
            is_stripped = (
                not self.is_reported and self.field.startswith(_ANNOTATION) and get_in(new, *self.path) is not None
            )
            return is_stripped or self.field == ("create" if new else "delete")
        return bool(get_in(old, *self.path) != get_in(new, *self.path))


class Policies:
    """The cluster's admission control: at most one lasting policy, and one that applies once."""

    def __init__(self, cluster: Cluster, record: SharedState, log: Callable[[str], None]) -> None:
        self.lasting: Policy | None = None
        self.met: Counter[tuple[str, str]] = Counter()
        """By namespace and name, how many writes have met the lasting policy since this was last cleared."""
        self.resized: Counter[tuple[str, str]] = Counter()
        """How many of `met` lost only a mark, and resized their object all the same. Those have not failed."""
        self.has_dropped = False
        self._once: Policy | None = None
        self._alterations = 0
        self._record, self._log = record, log
        cluster.server.admission = self._admit

    def hinder(self, kind: str, field: str, effect: str, lasts: bool) -> None:
        """Puts a policy in force for the next write that meets it or, if it `lasts`, until the end of the faults."""
        if lasts:
            self.lasting = Policy(kind, field, effect)
        else:
            self._once = Policy(kind, field, effect)

    def stop(self, *, lasting: bool) -> None:
        """Removes the policy that applies once, and with `lasting` the lasting one too."""
        self._once = None
        if lasting:
            self.lasting = None

    def _admit(self, address: RequestInfo, old: Json | None, new: Json | None) -> Json | None:
        """Returns the object to store for a write, or raises if a policy refuses it."""
        name = get_in(new or old, "metadata", "name")
        if (policy := self.lasting) and policy.meets(address, old, new):
            self.met[address.namespace, name] += 1
            is_resize = get_in(old, "spec", "replicas") != get_in(new, "spec", "replicas")
            is_mark_dropped = not policy.is_reported and policy.field.startswith(_ANNOTATION)
            self.resized[address.namespace, name] += is_resize and is_mark_dropped
        elif (policy := self._once) and policy.meets(address, old, new):
            self._once = None
        else:
            return new
        self._log(f"a policy meets the write to {address.plural}/{name}: {policy.effect} {policy.field}")
        self._record.may_lack_standing |= get_in(old, *_STANDING) != get_in(new or old, *_STANDING)
        if policy.is_reported:
            raise StatusError(*_CODES[policy.effect], INJECTED)
        self.has_dropped = True
        kept = _with(new or {}, policy.path, get_in(old, *policy.path))
        if policy.effect == "drop":
            return kept
        self._alterations += 1
        return dict(
            apply_merge_patch(kept, {"metadata": {"annotations": {"example.com/reviewed": str(self._alterations)}}})
        )


def _with(document: Json, path: list[str], value: object) -> Json:
    """Returns the document with that value at a path; without the path if it is None."""
    key, *rest = path
    value = _with(document.get(key, {}), rest, value) if rest else value
    return {other: item for other, item in (document | {key: value}).items() if item is not None}
