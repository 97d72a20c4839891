"""`Gate`: a place in an update that needs the verdict of an AnalysisRun or an Experiment, both called its *run*.

The status names each gate's run. That counts only for the revision and the step that it was made for, and never once
the controller has cancelled it: a terminated run ends Successful, and that is no verdict.
"""

from enum import Enum

from msgspec import Struct, structs

from rollwise.api import names
from rollwise.api.analysis import AnalysisRun, RolloutAnalysis
from rollwise.api.experiment import Experiment
from rollwise.api.status import CanaryStatus, RolloutStatus, RunStatus
from rollwise.api.steps import ExperimentStep
from rollwise.plan.analysis.limits import LONGEST_RUN_MESSAGE, shorten
from rollwise.plan.analysis.phases import was_cancelled
from rollwise.plan.rollout.state import RolloutState
from rollwise.plan.rollout.workloads.revision import Revision
from rollwise.plan.wait import Awaited, Wait

STEP_INDEX = "step-index"

GateRun = AnalysisRun | Experiment


class GateKind(Enum):
    """The kinds of gate, each with its `rollout-type` label, its field of the status, and its words in an abort."""

    STEP = "Step", "current_step_analysis_run_status", "Step-based analysis phase"
    BACKGROUND = "Background", "current_background_analysis_run_status", "Background analysis phase"
    PRE = "PrePromotion", "pre_promotion_analysis_run_status", "Blue/green pre-promotion analysis phase"
    POST = "PostPromotion", "post_promotion_analysis_run_status", "Blue/green post-promotion analysis phase"
    EXPERIMENT = "Experiment", "current_experiment", "Experiment analysis phase is"

    def __init__(self, label: str, field: str, cause: str) -> None:
        self.label, self.field, self.cause = label, field, cause
        self.section = "canary" if hasattr(CanaryStatus, field) else "blue_green"
        """The section of the status that has its field."""

    def named_in(self, status: RolloutStatus) -> RunStatus | None:
        """Returns the status' entry for this kind of gate. An Experiment's has only a name."""
        entry: RunStatus | str | None = getattr(getattr(status, self.section), self.field)
        return RunStatus(name=entry) if entry and isinstance(entry, str) else entry or None


_KINDS = tuple(GateKind)


def named_runs(status: RolloutStatus) -> dict[GateKind, str]:
    """Returns the names of the runs that the status has, by their kind of gate."""
    return {kind: entry.name for kind in _KINDS if (entry := kind.named_in(status))}


class Gate(Struct, frozen=True):
    """One gate whose verdict matters now. A strategy lists them anew in each plan."""

    kind: GateKind
    spec: RolloutAnalysis | ExperimentStep
    step: int | None = None
    """The index of its step, if it is one."""
    may_start: bool = True
    """Whether its run may be created now. One that exists stays in force either way."""


def run_of(state: RolloutState, gate: Gate) -> GateRun | None:
    """Returns the run that counts for the gate, if there is one."""
    run = named_run(state, gate.kind)
    if run is None or was_cancelled(run.metadata):
        return None
    return run if _was_made_for(run, gate, state.new, state.rollout.metadata.name) else None


def named_run(state: RolloutState, kind: GateKind) -> GateRun | None:
    """Returns the run that the status names for this kind of gate, whether or not it counts."""
    entry = kind.named_in(state.status)
    return (state.experiments if kind is GateKind.EXPERIMENT else state.runs).get(entry.name) if entry else None


def with_run_in_status(state: RolloutState, kind: GateKind, run: GateRun | None) -> RolloutState:
    """Has the status name `run` for this kind of gate, with its phase and message, or name none."""
    entry: RunStatus | str | None
    if kind is GateKind.EXPERIMENT:
        entry = run.metadata.name if run else ""
    else:
        entry = RunStatus(name=run.metadata.name, status=run.status.phase, message=message_of(run)) if run else None
    section = structs.replace(getattr(state.status, kind.section), **{kind.field: entry})
    return state.with_status(**{kind.section: section})


def is_passed(state: RolloutState, gate: Gate | None) -> bool:
    """Tells whether the gate's run has succeeded. Where there is no gate, that counts as passed."""
    if gate is None:
        return True
    run = run_of(state, gate)
    return run is not None and run.status.phase == "Successful"


def wait_at(state: RolloutState, gate: Gate) -> Wait:
    """Returns the wait for a gate that is not passed."""
    kind = "Experiment" if gate.kind is GateKind.EXPERIMENT else "AnalysisRun"
    if (run := run_of(state, gate)) is None:
        return Wait(Awaited.PODS, f"waiting for its {kind} to be created")
    name, why = run.metadata.name, f" ({message_of(run)})" if run.status.message else ""
    return Wait(Awaited.VERDICT, f"waiting for the verdict of {kind} {name}{why}", subject=name)


def message_of(run: GateRun) -> str:
    """Returns as much of the run's message as a Rollout's status takes, which repeats it several times."""
    return shorten(run.status.message, LONGEST_RUN_MESSAGE)


def run_suffix(gate: Gate, new: Revision) -> str:
    """Returns what follows the Rollout's name in that of the gate's first AnalysisRun. Later ones add a counter."""
    ending = {GateKind.STEP: f"-{gate.step}", GateKind.PRE: "-pre", GateKind.POST: "-post"}.get(gate.kind, "")
    return f"-{new.pod_hash}-{new.number}{ending}"


def _was_made_for(run: GateRun, gate: Gate, new: Revision, rollout_name: str) -> bool:
    """Tells whether the run's name or its labels show that it was made for this gate and revision.

    Either will do, since a policy may alter labels, and other controllers give other names.
    """
    labels, suffix = run.metadata.labels, names.suffix_of(run.metadata.name, rollout_name)
    if isinstance(run, Experiment):
        # Only its name tells the step: `<rollout>-<hash>-<revision>-<step>`, and perhaps a counter.
        _, *numbers = suffix.removeprefix("-").split("-")
        return numbers[:2] == [str(new.number), str(gate.step)]
    if suffix.partition(".")[0] == run_suffix(gate, new):
        return True
    is_same_step = gate.step is None or labels.get(STEP_INDEX) == str(gate.step)
    return is_same_step and labels.get(names.HASH_LABEL) == new.pod_hash
