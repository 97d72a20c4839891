"""Turns a snapshot into what a plan works from: a complete and validated Rollout, its driver, and its first state."""

from collections.abc import Iterable, Mapping
from datetime import datetime

from msgspec import Struct, structs

from rollwise.api.core import Service
from rollwise.api.rollout import BlueGreenStrategy, CanaryStrategy, Rollout
from rollwise.api.validation import refers_to_stateful_set
from rollwise.plan.rollout import holds, recovery, step_plugins
from rollwise.plan.rollout.draft import RolloutDraft
from rollwise.plan.rollout.gates.preflight import is_preflight
from rollwise.plan.rollout.holds import Hold
from rollwise.plan.rollout.snapshot import READ_ANALYSIS, READ_SERVICES, READ_STABLE, READ_WORKLOAD, Snapshot
from rollwise.plan.rollout.state import RolloutState
from rollwise.plan.rollout.traffic import drain, model
from rollwise.plan.rollout.traffic.routers import RouterState
from rollwise.plan.rollout.workloads.driver import WorkloadDriver
from rollwise.plan.rollout.workloads.replica_sets.driver import ReplicaSetDriver
from rollwise.plan.rollout.workloads.replica_sets.ownership import owned
from rollwise.plan.rollout.workloads.revision import Revision
from rollwise.plan.validation import Lookups, Validation, validate, with_effective_template
from rollwise.plan.writes import Action, RequestKey


class Inputs(Struct, frozen=True):
    """What is read from a snapshot before anything is planned."""

    rollout: Rollout
    """With all that a plan needs, even if it is invalid: a template, a size, one strategy and a status."""
    driver: WorkloadDriver
    routers: tuple[RouterState, ...]
    validation: Validation
    is_recovered: bool
    """Whether the Rollout's status was lost, and has been rebuilt from its revisions."""


def read_inputs(snapshot: Snapshot, now: datetime) -> Inputs:
    """Chooses the driver, rebuilds a lost status, completes the Rollout and validates it."""
    with_template = with_effective_template(snapshot.rollout, snapshot.workload)
    driver = _driver_for(snapshot, with_template, now)
    status = recovery.recover_status(snapshot, with_template, driver, now)
    if status is snapshot.rollout.status:
        return _validate(snapshot, snapshot.rollout, driver)
    recovered = structs.replace(snapshot.rollout, status=status)
    inputs = _validate(snapshot, recovered, driver)
    if recovery.has_swapped_ping_pong(recovered, inputs.routers, snapshot.services):
        return _validate(snapshot, recovery.swap_ping_pong(recovered), driver)
    return inputs


def lookups_of(snapshot: Snapshot) -> Lookups:
    """Returns what the validator needs to know of the objects around the Rollout."""

    def read_error(key: RequestKey) -> str:
        refusal = snapshot.refusals.get(key)
        return f"cannot {key}: {refusal.message}" if refusal else ""

    return Lookups(
        workload=snapshot.workload,
        read_error=read_error(READ_WORKLOAD) or read_error(READ_SERVICES) or read_error(READ_STABLE),
        replica_sets=owned(snapshot),
        services=snapshot.services,
        peers=snapshot.peers,
        templates=snapshot.templates,
        analysis_error=read_error(READ_ANALYSIS),
        memo=snapshot.memo,
        inspect_metric=snapshot.inspect_metric,
        step_plugins=snapshot.step_plugins,
        has_go_steps=bool(snapshot.go_steps),
        router_flags=snapshot.router_flags,
        router_plugins=snapshot.router_plugins,
        router_objects=snapshot.router_objects,
        router_errors=snapshot.router_errors,
    )


def initial_state(draft: RolloutDraft, inputs: Inputs, new_name: str, hold: Hold | None, now: datetime) -> RolloutState:
    """Returns the state before any decision. `hold` is the one that blocks the start, if there is one."""
    snapshot, rollout = draft.snapshot, inputs.rollout
    if rollout.status.stable_rs:
        draft.driver.name_of(rollout, rollout.status.stable_rs)  # A deleted stable revision is then there, as missing.
    revisions, services = draft.driver.revisions(), dict(draft.services)
    sees_all_entry_points = inputs.validation.routers.is_whole
    if hold and hold.reason == holds.INVALID_SPEC:
        services = _own_services(services, rollout.metadata.name, revisions.values())
        sees_all_entry_points &= not model.has_lost_entry_point(rollout, inputs.routers, services)
    state = RolloutState(
        rollout=rollout,
        now=now,
        revisions=revisions,
        new_name=new_name,
        services=services,
        status=rollout.status,
        events=(recovery.recovery_event(rollout.status, revisions[new_name].kind),) if inputs.is_recovered else (),
        imposed_holds=(hold,) if hold else (),
        is_recovered=inputs.is_recovered,
        runs={run.metadata.name: run for run in snapshot.runs if not is_preflight(run)},
        experiments={experiment.metadata.name: experiment for experiment in snapshot.experiments},
        templates=snapshot.templates,
        step_answers=snapshot.answers,
        go_steps=snapshot.go_steps,
        missing_steps=step_plugins.not_installed(rollout.spec.strategy.canary, snapshot.step_plugins),
        routers=inputs.routers,
        sees_all_entry_points=sees_all_entry_points,
        refused_scale_downs=frozenset(key.name for key in snapshot.refusals if key.action is Action.SCALE_DOWN),
        verifies_targets=snapshot.router_flags.aws_verify_target_group,
        check_results=snapshot.verdicts,
    )
    return drain.with_recorded_weights(draft, state)


def _driver_for(snapshot: Snapshot, rollout: Rollout, now: datetime) -> WorkloadDriver:
    """Returns the driver. A Rollout that has ReplicaSets keeps them, whatever it names, so that an abort works."""
    if refers_to_stateful_set(rollout.spec) and not owned(snapshot):
        from rollwise.plan.rollout.workloads.stateful_sets.driver import StatefulSetDriver

        return StatefulSetDriver(snapshot, rollout, now)
    return ReplicaSetDriver(snapshot, rollout, now)


def _validate(snapshot: Snapshot, stored: Rollout, driver: WorkloadDriver) -> Inputs:
    validation = validate(stored, lookups_of(snapshot))
    rollout = _with_one_strategy(validation.rollout)
    if (replicas := driver.replicas(rollout)) != rollout.spec.replicas:
        rollout = structs.replace(rollout, spec=structs.replace(rollout.spec, replicas=replicas))
    observed = validation.routers.observed if rollout.spec.strategy.canary else []
    routers = tuple(
        RouterState(index, adapter, snapshot.router_objects, seen) for index, (adapter, seen) in enumerate(observed)
    )
    return Inputs(rollout, driver, routers, validation, is_recovered=stored is not snapshot.rollout)


def _with_one_strategy(rollout: Rollout) -> Rollout:
    """Returns the Rollout with the strategy that its status shows, if its spec has both or neither.

    Such a spec is invalid, but an abort must still work, and that needs a strategy.
    """
    given = rollout.spec.strategy
    if (given.canary is None) != (given.blue_green is None):
        return rollout
    if rollout.status.blue_green.active_selector:
        strategy = structs.replace(given, canary=None, blue_green=given.blue_green or BlueGreenStrategy())
    else:
        strategy = structs.replace(given, canary=given.canary or CanaryStrategy(), blue_green=None)
    return structs.replace(rollout, spec=structs.replace(rollout.spec, strategy=strategy))


def _own_services(services: Mapping[str, Service], rollout: str, revisions: Iterable[Revision]) -> dict[str, Service]:
    """Returns the Services that the Rollout has claimed, or that select its pods. An invalid spec may name others."""
    label_sets = [revision.labels.items() for revision in revisions]

    def is_own(service: Service) -> bool:
        if service.managed_by:
            return service.managed_by == rollout
        return bool(service.spec.selector) and any(service.spec.selector.items() <= labels for labels in label_sets)

    return {name: service for name, service in services.items() if is_own(service)}
