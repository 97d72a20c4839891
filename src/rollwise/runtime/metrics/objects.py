"""The gauges that are read off each Rollout, AnalysisRun, template and Experiment at the time of a scrape."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from rollwise.api.analysis import AnalysisRun, AnalysisTemplate, Metric, MetricResult
from rollwise.api.experiment import Experiment
from rollwise.api.meta import Resource
from rollwise.api.rollout import Rollout
from rollwise.plan.analysis.limits import MAX_METRICS
from rollwise.plan.analysis.phases import FAILED, FINAL, PENDING, RUNNING
from rollwise.plan.analysis.spec import quick_dry_run_names
from rollwise.runtime.metrics.exposition import family, labels, sample

_PHASE_BY_REASON = {
    "NewReplicaSetAvailable": "Completed",
    "RolloutPaused": "Paused",
    "ReplicaSetCreateError": "Error",
    "ProgressDeadlineExceeded": "Timeout",
    "RolloutAborted": "Abort",
}
_ROLLOUT_PHASES = ("Progressing", *_PHASE_BY_REASON.values())


def rollout_families(rollouts: Sequence[Rollout]) -> Iterator[str]:
    """Yields the `rollout_info*` and `rollout_phase` metrics."""

    def replicas(which: str, help: str, count: Callable[[Rollout], int]) -> Iterator[str]:
        name = f"rollout_info_replicas_{which}"
        return family(
            name, "gauge", help, rollouts, lambda name, rollout: sample(name, _identity(rollout), count(rollout))
        )

    yield from family("rollout_info", "gauge", "A Rollout's strategy, router and phase.", rollouts, _rollout_info)
    yield from family("rollout_phase", "gauge", "1 for the phase that a Rollout is in, else 0.", rollouts, _phases)
    yield from replicas("available", "Pods that are available.", lambda rollout: rollout.status.available_replicas)
    yield from replicas(
        "unavailable",
        "Pods that are not available.",
        lambda rollout: rollout.status.replicas - rollout.status.available_replicas,
    )
    yield from replicas(
        "desired", "Pods asked for.", lambda rollout: 1 if rollout.spec.replicas is None else rollout.spec.replicas
    )
    yield from replicas("updated", "Pods of the latest revision.", lambda rollout: rollout.status.updated_replicas)


def _rollout_info(name: str, rollout: Rollout) -> str:
    details = f'strategy="{_strategy(rollout)}",traffic_router="{_router(rollout)}",phase="{_phase(rollout)}"'
    return sample(name, f"{_identity(rollout)},{details}", 1)


def _phases(name: str, rollout: Rollout) -> str:
    common, present = f'{_identity(rollout)},strategy="{_strategy(rollout)}"', _phase(rollout)
    return "".join([sample(name, f'{common},phase="{phase}"', int(phase == present)) for phase in _ROLLOUT_PHASES])


def _phase(rollout: Rollout) -> str:
    """Returns the Rollout's phase as the metrics name it, which is not `status.phase`."""
    if rollout.status.condition("InvalidSpec"):
        return "InvalidSpec"
    progressing = rollout.status.condition("Progressing")
    return _PHASE_BY_REASON.get(progressing.reason if progressing else "", "Progressing")


def _strategy(rollout: Rollout) -> str:
    strategy = rollout.spec.strategy
    return "blueGreen" if strategy.blue_green else "canary" if strategy.canary else "none"


def _router(rollout: Rollout) -> str:
    """Returns the value of the `traffic_router` label."""
    strategy = rollout.spec.strategy
    if strategy.blue_green or not strategy.canary or not (routing := strategy.canary.traffic_routing):
        return ""
    # Only these six have a label. Of several, Argo Rollouts reports the one that comes first here.
    routers = {
        "AppMesh": routing.app_mesh,
        "SMI": routing.smi,
        "Nginx": routing.nginx,
        "Istio": routing.istio,
        "Ambassador": routing.ambassador,
        "ALB": routing.alb,
    }
    return next((label for label, router in routers.items() if router is not None), "")


_PHASES = (PENDING, RUNNING, *FINAL)
_EXPERIMENT_PHASES = tuple(phase for phase in _PHASES if phase != FAILED)  # As in Argo Rollouts.


def run_families(runs: Sequence[AnalysisRun]) -> Iterator[str]:
    """Yields the `analysis_run_*` gauges."""

    def phases(name: str, run: AnalysisRun) -> str:
        return _phase_samples(name, _identity(run), _PHASES, run.status.phase)

    yield from family("analysis_run_info", "gauge", "A run's phase.", runs, _phase_info)
    yield from family("analysis_run_phase", "gauge", "1 for the phase that a run is in, else 0.", runs, phases)
    yield from family("analysis_run_metric_type", "gauge", "The provider of a run's metric.", runs, _metric_types)
    yield from family("analysis_run_metric_phase", "gauge", "1 for a metric's phase, else 0.", runs, _metric_phases)


def template_families(templates: Sequence[AnalysisTemplate]) -> Iterator[str]:
    """Yields the `analysis_template_*` gauges."""

    def info(name: str, template: AnalysisTemplate) -> str:
        return sample(name, _identity(template), 1)

    yield from family("analysis_template_info", "gauge", "1 for each template.", templates, info)
    yield from family("analysis_template_metric_info", "gauge", "A template's metrics.", templates, _metric_types)


def experiment_families(experiments: Sequence[Experiment]) -> Iterator[str]:
    """Yields the `experiment_info` and `experiment_phase` gauges."""

    def phases(name: str, experiment: Experiment) -> str:
        return _phase_samples(name, _identity(experiment), _EXPERIMENT_PHASES, experiment.status.phase)

    yield from family("experiment_info", "gauge", "An Experiment's phase.", experiments, _phase_info)
    yield from family("experiment_phase", "gauge", "1 for an Experiment's phase, else 0.", experiments, phases)


def _phase_info(name: str, obj: AnalysisRun | Experiment) -> str:
    return sample(name, f"{_identity(obj)},{labels(phase=obj.status.phase)}", 1)


def _metric_types(name: str, obj: AnalysisRun | AnalysisTemplate) -> str:
    identity = _identity(obj)
    return "".join(
        [sample(name, f"{identity},{extra_labels}", 1) for extra_labels in _metric_labels(obj.spec.metrics).values()]
    )


def _metric_phases(name: str, run: AnalysisRun) -> str:
    results, by_metric = {result.name: result for result in run.status.metric_results}, _metric_labels(run.spec.metrics)
    # The rules are read only as far as that is cheap. Once a metric has a result, that says whether it is a dry run.
    dry = quick_dry_run_names(run.spec.dry_run, list(by_metric))
    text = ""
    for metric, extra_labels in by_metric.items():
        result = results.get(metric) or MetricResult()
        dry_run = "true" if result.dry_run or metric in dry else "false"
        text += _phase_samples(name, f'{_identity(run)},{extra_labels},dry_run="{dry_run}"', _PHASES, result.phase)
    return text


def _phase_samples(name: str, common: str, phases: Iterable[str], present: str) -> str:
    """Returns a sample for each phase: 1 for the present one, and 0 for the others."""
    return "".join([sample(name, f'{common},phase="{phase}"', int(phase == (present or PENDING))) for phase in phases])


def _metric_labels(metrics: Sequence[Metric]) -> dict[str, str]:
    """Returns each metric's labels, by its name. An invalid object may have a name twice, and a scrape must not."""
    return {
        metric.name: labels(metric=metric.name, type=metric.provider.type_label) for metric in metrics[:MAX_METRICS]
    }


def _identity(obj: Resource) -> str:
    """Returns the object's two labels. The API server allows no character in either that would need escaping."""
    return f'namespace="{obj.metadata.namespace}",name="{obj.metadata.name}"'
