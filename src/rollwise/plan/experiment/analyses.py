"""Plans an Experiment's AnalysisRuns.

They are checked before any pod starts, created once all pods are available, and cancelled when the Experiment ends.
"""

import re
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from itertools import count

from msgspec import structs

from rollwise.api import kinds
from rollwise.api.analysis import AnalysisRun, AnalysisRunSpec, Argument
from rollwise.api.experiment import Experiment, ExperimentAnalysis, ExperimentRunStatus
from rollwise.api.meta import format_time
from rollwise.api.names import fit_name
from rollwise.api.values import parse_duration
from rollwise.api.wire import EPOCH
from rollwise.plan.analysis.limits import (
    LONGEST_RUN_MESSAGE,
    MAX_STEPS,
    TOO_COSTLY,
    WorkBudget,
    shorten,
    templates_problem,
)
from rollwise.plan.analysis.phases import cancel, is_finished, was_cancelled
from rollwise.plan.analysis.templates import (
    TemplateProblem,
    Templates,
    field_argument,
    field_defaults,
    first_error,
    run_spec,
)
from rollwise.plan.experiment import manifests
from rollwise.plan.experiment.snapshot import READ_TEMPLATES
from rollwise.plan.experiment.state import ExperimentDraft, TemplateState
from rollwise.plan.wait import Awaited, Wait
from rollwise.plan.writes import Event

_PLACEHOLDER = re.compile(r"\{\{([^{}]*)\}\}")


def needed_templates(experiment: Experiment) -> list[tuple[bool, str]]:
    """Returns the AnalysisTemplates that the snapshot needs: those of the runs that are yet to be created."""
    if experiment.spec.terminate or is_finished(experiment.status.phase):
        return []
    started = {status.name for status in experiment.status.analysis_runs if status.analysis_run}
    return [_template_key(analysis) for analysis in experiment.spec.analyses if analysis.name not in started]


def run_statuses(draft: ExperimentDraft, states: Sequence[TemplateState]) -> tuple[ExperimentRunStatus, ...]:
    """Returns the new `status.analysisRuns`, and plans the creation of the runs that are due.

    The statuses of a finished Experiment stay as they were, since they are the grounds of its phase.
    """
    if is_finished(draft.stored.phase):
        return draft.stored.analysis_runs
    stored = {status.name: status for status in draft.stored.analysis_runs}
    return tuple(
        _sync_run(draft, states, analysis, stored.get(analysis.name, ExperimentRunStatus(name=analysis.name)))
        for analysis in draft.spec.analyses
    )


def cancel_unwanted(draft: ExperimentDraft, statuses: Sequence[ExperimentRunStatus]) -> None:
    """Cancels all runs if the Experiment is stopping, and otherwise those left by an earlier attempt or spec."""
    if not draft.is_stopping and not draft.stored.available_at:
        return  # After a retry, one that is still going may be taken up again.
    analyses = {status.analysis_run: status.name for status in statuses}
    for run in draft.snapshot.runs:
        name = run.metadata.name
        if (draft.is_stopping or name not in analyses) and _is_running(run):
            event = Event("AnalysisRunTerminating", f"Terminating {analyses.get(name, 'a leftover run')} ({name})")
            draft.add(structs.replace(cancel(kinds.ANALYSIS_RUN, run.metadata), events=(event,)))


def _sync_run(
    draft: ExperimentDraft, states: Sequence[TemplateState], analysis: ExperimentAnalysis, status: ExperimentRunStatus
) -> ExperimentRunStatus:
    """Returns one analysis's status, after observing its run, creating it, or checking that it could be created."""
    if is_finished(status.phase):
        return status
    if status.analysis_run:
        return _observe_run(draft, status)
    if draft.is_stopping:
        return status
    try:
        spec = _run_spec(draft, states, analysis)
        return _start(draft, status, spec) if draft.stored.available_at else status
    except TemplateProblem as problem:
        kind = kinds.CLUSTER_ANALYSIS_TEMPLATE if analysis.cluster_scope else kinds.ANALYSIS_TEMPLATE
        what = "Failed to create AnalysisRun" if draft.stored.available_at else f"{kind.kind} verification failed"
        return structs.replace(status, phase="Error", message=f"{what} for analysis '{analysis.name}': {problem}")


def _observe_run(draft: ExperimentDraft, status: ExperimentRunStatus) -> ExperimentRunStatus:
    """Returns the status with the phase and message of its run. A run that someone cancelled is Inconclusive."""
    run = next((run for run in draft.snapshot.runs if run.metadata.name == status.analysis_run), None)
    if run is None:
        phase, message = "Error", f'analysisruns.argoproj.io "{status.analysis_run}" not found'
    elif not was_cancelled(run.metadata):
        phase, message = run.status.phase or "Pending", shorten(run.status.message, LONGEST_RUN_MESSAGE)
    elif draft.is_stopping:
        return status
    else:
        phase, message = "Inconclusive", f"AnalysisRun {status.analysis_run} was cancelled"
    return structs.replace(status, phase=phase, message=message)


def _run_spec(draft: ExperimentDraft, states: Sequence[TemplateState], analysis: ExperimentAnalysis) -> AnalysisRunSpec:
    """Returns the spec of the analysis's run. Raises TemplateProblem."""
    if refusal := draft.snapshot.refusals.get(READ_TEMPLATES):
        raise TemplateProblem(f"cannot {READ_TEMPLATES}: {refusal.message}")
    experiment = draft.snapshot.experiment
    # Until the pods are available the spec is only checked, and one time does as well as another.
    known = dict(placeholder_values(experiment, states, draft.stored.available_at or EPOCH))
    spec = draft.snapshot.memo.result(_spec_or_problem, experiment, analysis, known, draft.snapshot.templates)
    if isinstance(spec, str):
        raise TemplateProblem(spec)
    return spec


def _spec_or_problem(
    experiment: Experiment,
    analysis: ExperimentAnalysis,
    known: dict[str, str],
    templates: Templates,
    budget: WorkBudget,
) -> AnalysisRunSpec | str:
    """Returns the checked spec of the analysis's run, or what is wrong with it. `Memo` can remember either."""
    budget = WorkBudget(MAX_STEPS, TemplateProblem(f"the analysis {TOO_COSTLY}"), budget)
    try:
        if problem := templates_problem(templates.values()):
            return problem
        budget.spend_on_reading(templates.values())
        args = resolve_args(analysis.args, known)
        given = [arg.name for arg in args if arg.value is not None or arg.value_from]
        fields = field_defaults([_template_key(analysis)], templates, given) | field_paths(args)
        budget.spend_on_reading([experiment], times=1 + len(fields))
        args += [field_argument(name, path, experiment) for name, path in fields.items()]
        rules = experiment.spec.dry_run, experiment.spec.measurement_retention
        spec = run_spec([_template_key(analysis)], templates, args, *rules)
        problem = first_error(spec, finite=False, budget=budget)
    except TemplateProblem as error:
        problem = str(error)
    return shorten(problem, LONGEST_RUN_MESSAGE) or spec


def _start(draft: ExperimentDraft, status: ExperimentRunStatus, spec: AnalysisRunSpec) -> ExperimentRunStatus:
    """Plans the run under the first of `name`, `name.1`, ... that is free or has this very run already.

    Returns the status with that name. Raises TemplateProblem if the creation is refused for good.
    """
    own = {run.metadata.name: run for run in draft.snapshot.runs}
    for clashes in count():
        name = fit_name(f"{draft.metadata.name}-{status.name}" + (f".{clashes}" if clashes else ""))
        started = structs.replace(status, analysis_run=name, phase="Pending")
        if name in own:
            if _can_reuse(draft, own[name], spec):
                return started
            continue
        creation = manifests.run(draft.snapshot.experiment, name, spec)
        refusal = draft.refusal_of(creation.key)
        if refusal is None or not refusal.name_taken:
            break
    if refusal and (refusal.invalid_field or _is_too_late(draft)):
        raise TemplateProblem(refusal.message)
    return started if draft.add(creation) else status


def _is_too_late(draft: ExperimentDraft) -> bool:
    """Tells whether to give up on a run whose creation is refused, and otherwise adds the wait for that deadline.

    An Experiment must not succeed by outlasting an analysis that never began.
    """
    deadline = draft.deadline_from(draft.stored.available_at or draft.timestamp)
    if draft.is_duration_over or deadline <= draft.now:
        return True
    draft.waits.append(Wait(Awaited.TIME, "waiting for an AnalysisRun to be accepted", deadline))
    return False


def _can_reuse(draft: ExperimentDraft, run: AnalysisRun, spec: AnalysisRunSpec) -> bool:
    """Tells whether an existing run can serve as the analysis's run.

    One that was created just before a crash kept its name from being stored counts even if it has ended. One from
    before a retry counts only while it still runs, with the same spec.
    """
    unrecorded = run.metadata.annotations.get(manifests.CREATED_AT_GENERATION) == str(draft.metadata.generation)
    return unrecorded or (_is_running(run) and run.spec == spec)


def _is_running(run: AnalysisRun) -> bool:
    return not (run.spec.terminate or run.metadata.deletion_timestamp or is_finished(run.status.phase))


def _template_key(analysis: ExperimentAnalysis) -> tuple[bool, str]:
    return bool(analysis.cluster_scope), analysis.template_name


def placeholder_values(
    experiment: Experiment, states: Sequence[TemplateState], available_at: datetime
) -> Iterator[tuple[str, str]]:
    """Yields the name and value of each placeholder that an analysis's arguments may use."""
    yield "experiment.availableAt", format_time(available_at)
    if duration := experiment.spec.duration:
        yield "experiment.finishedAt", format_time(available_at + timedelta(seconds=parse_duration(duration)))
    for state in states:
        pod_hash = state.rs.pod_hash if state.rs else manifests.pod_hash(state.template, state.stored.collision_count)
        name = state.rs.metadata.name if state.rs else manifests.replica_set_name(experiment.metadata, state.template)
        yield f"templates.{state.name}.podTemplateHash", pod_hash
        yield f"templates.{state.name}.replicaset.name", name


def field_paths(args: Sequence[Argument]) -> dict[str, str]:
    """Returns the path of each argument that is given as a `fieldRef`, by name."""
    sources = {arg.name: arg.value_from for arg in args if arg.value is None and arg.value_from}
    return {name: source.field_ref.field_path for name, source in sources.items() if source.field_ref}


def resolve_args(args: Sequence[Argument], known: dict[str, str]) -> list[Argument]:
    """Returns the arguments with their placeholders replaced. Raises TemplateProblem for an unknown one."""

    def substitute(placeholder: re.Match[str]) -> str:
        if (name := placeholder[1].strip()) not in known:
            raise TemplateProblem(f"failed to resolve {placeholder[0]}; this Experiment offers {', '.join(known)}")
        return known[name]

    return [structs.replace(arg, value=_PLACEHOLDER.sub(substitute, arg.value)) if arg.value else arg for arg in args]
