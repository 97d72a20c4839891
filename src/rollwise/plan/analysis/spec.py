"""Parses and checks an AnalysisRun's spec: what to measure, when, and within which limits."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import timedelta

from msgspec import Struct

from rollwise.api.analysis import AnalysisRunSpec, DryRun, MeasurementRetention, Metric
from rollwise.api.validation import validate_metrics
from rollwise.api.values import parse_duration
from rollwise.plan.analysis import limits
from rollwise.plan.analysis.arguments import (
    UnresolvedArgument,
    check_inserted,
    placeholders,
    public_values,
    with_arguments,
)
from rollwise.plan.analysis.conditions import conditions_of
from rollwise.plan.analysis.limits import MAX_METRICS, WorkBudget
from rollwise.plan.analysis.quoting import MASK

UNRESOLVED = "Unable to resolve metric arguments"
INVALID = "Analysis spec invalid"

_DEFAULT_RETENTION = 10

_QUICK_MATCH_STEPS = 2000


class InvalidRun(Exception):
    """The spec cannot be run. The text is the message that the run ends with."""


class MetricSpec(Struct, frozen=True):
    """One metric of a run, with its arguments resolved, its numbers parsed and its defaults applied."""

    name: str
    metric: Metric
    """The metric as it is stored, still with its placeholders."""
    initial_delay: timedelta
    interval: timedelta
    count: int | None
    """How many measurements to take, or None to measure until the run is stopped."""
    failure_limit: int
    inconclusive_limit: int
    error_limit: int
    success_limit: int
    dry_run: bool
    retention: int
    """How many measurements the status keeps."""
    secret_conditions: tuple[str, ...]
    """The condition fields, such as `successCondition`, that use an argument from a Secret."""
    arguments: tuple[str, ...]
    """The names of the arguments that the metric uses."""
    expression_error: str
    """Why one of its expressions can never be evaluated, or ""."""


class ParsedSpec(Struct, frozen=True):
    """Everything that follows from a run's spec alone, so that it can be computed once for each spec."""

    metrics: tuple[MetricSpec, ...]
    values: Mapping[str, str]
    """The values of the arguments that are used, by name, with a mask in place of each secret."""
    uses: Counter[str]
    """How many placeholders name each argument."""


def parse_spec(spec: AnalysisRunSpec, budget: WorkBudget) -> ParsedSpec:
    """Returns the parsed form of a run's spec. Raises InvalidRun."""
    budget = WorkBudget(limits.MAX_STEPS, InvalidRun(f"{INVALID}: the run {limits.TOO_COSTLY}"), budget)
    if problem := limits.size_problem(spec, budget):
        raise InvalidRun(f"{INVALID}: {problem}")
    uses, all_uses = [placeholders(metric) for metric in spec.metrics], Counter[str]()
    for metric_uses in uses:
        all_uses.update(metric_uses)
    try:
        check_inserted(all_uses, values := public_values(spec.args))
        metrics = [with_arguments(metric, values, budget) for metric in spec.metrics]
    except UnresolvedArgument as error:
        raise InvalidRun(f"{UNRESOLVED}: {error}") from None
    names = [metric.name for metric in metrics]
    if problem := names_problem(names) or validate_metrics(metrics) or "":
        raise InvalidRun(f"{INVALID}: {problem}")
    dry_run_rules = dict(_matches("dryRun", spec.dry_run, names, budget))
    retained = _matches("measurementRetention", spec.measurement_retention, names, budget)
    retention_limits = {name: spec.measurement_retention[rule].limit for name, rule in retained}
    specs = (
        _metric_spec(
            stored,
            metric,
            tuple(used),
            budget,
            dry_run=metric.name in dry_run_rules,
            retention=retention_limits.get(metric.name, 0),
        )
        for stored, metric, used in zip(spec.metrics, metrics, uses, strict=True)
    )
    return ParsedSpec(tuple(specs), {name: values[name] for name in all_uses}, all_uses)


def parse_spec_or_error(spec: AnalysisRunSpec, budget: WorkBudget) -> ParsedSpec | str:
    """Returns the parsed spec, or the message of why it is invalid. `Memo` can remember either."""
    try:
        return parse_spec(spec, budget)
    except InvalidRun as error:
        return limits.shorten(str(error), limits.LONGEST_RUN_MESSAGE)


def names_problem(names: Sequence[str]) -> str:
    """Returns an error for the first metric name that is too long, or "".

    Names are limited because each is repeated in the status, in Events and in the controller's own metrics.
    """
    too_long = (index for index, name in enumerate(names) if limits.shorten(name, limits.MAX_NAME_BYTES) != name)
    return next((f"metrics[{index}]: a name may take at most {limits.MAX_NAME_BYTES} bytes" for index in too_long), "")


def _metric_spec(
    stored: Metric, metric: Metric, arguments: tuple[str, ...], budget: WorkBudget, *, dry_run: bool, retention: int
) -> MetricSpec:
    """Builds a `MetricSpec` from the `stored` metric and the same `metric` with its arguments substituted."""
    return MetricSpec(
        name=metric.name,
        metric=stored,
        initial_delay=timedelta(seconds=parse_duration(metric.initial_delay or "0")),
        interval=timedelta(seconds=parse_duration(metric.interval or "0")),
        count=int(metric.count or 0) or (None if metric.interval else 1),
        failure_limit=int(metric.failure_limit or 0),
        inconclusive_limit=int(metric.inconclusive_limit or 0),
        error_limit=int(metric.consecutive_error_limit or 0),
        success_limit=int(metric.consecutive_success_limit or 0),
        dry_run=dry_run,
        retention=retention if retention > 0 else _DEFAULT_RETENTION,
        secret_conditions=tuple(field for field, text in conditions_of(metric).items() if MASK in text),
        arguments=arguments,
        expression_error=next(
            (f"{field}: {expression_error}" for field, expression_error in expression_errors(metric, budget)), ""
        ),
    )


def _matches(
    field: str, rules: Sequence[DryRun | MeasurementRetention], names: Sequence[str], budget: WorkBudget
) -> Iterator[tuple[str, int]]:
    """Yields (metric name, rule index) for each match. Raises InvalidRun for a rule that matches no metric."""
    for index, rule in enumerate(rules):
        unmatched = f"{INVALID}: {field}[{index}]: Rule didn't match any metric name(s)"
        try:
            matched = matching_names(rule.metric_name, names, budget)
        except BadPattern as error:
            raise InvalidRun(f"{unmatched}: {limits.shorten(rule.metric_name, 100)!r}: {error}") from None
        if not matched:
            raise InvalidRun(unmatched)
        yield from ((name, index) for name in matched)


def expression_errors(metric: Metric, budget: WorkBudget) -> Iterator[tuple[str, str]]:
    """Yields (field, reason) for each of the metric's expressions that no result could be evaluated with."""
    provider = metric.provider
    if provider.job or provider.kayenta:
        return  # These give their own verdicts, and their conditions are never read.
    expressions = conditions_of(metric)
    if provider.prometheus and (window := provider.prometheus.range_query):
        expressions |= {"rangeQuery.start": window.start, "rangeQuery.end": window.end}
    for field, text in expressions.items():
        if text and MASK not in text and (expression_error := budget.expression_error(text)):
            yield field, expression_error


class BadPattern(Exception):
    """The pattern of a `dryRun` or `measurementRetention` rule cannot be used. The text says why."""


def matching_names(pattern: str, names: Sequence[str], budget: WorkBudget) -> list[str]:
    """Returns the names in which a rule's `pattern` is found. Raises BadPattern.

    RE2 does the matching, so a pattern means what it does in Go, and takes linear time.
    """
    from rollwise.expr.errors import EvaluationError
    from rollwise.expr.limits import MAX_STEPS, Budget
    from rollwise.expr.patterns import Patterns

    patterns = Patterns(pattern_budget := Budget())
    try:
        matched = [name for name in names if patterns.matches(name, pattern)]
    except EvaluationError as error:
        budget.spend(MAX_STEPS)  # One that proves too large has taken as long as the largest that does not.
        raise BadPattern(str(error).partition(";")[0]) from None
    budget.spend(pattern_budget.spent)
    return matched


def quick_dry_run_names(rules: Sequence[DryRun], names: Sequence[str]) -> set[str]:
    """Returns the names that `dryRun` rules match, as far as about a millisecond of work can tell.

    It is for callers on the event loop. A costly pattern is skipped, so some dry-run metrics may be missing.
    """
    from rollwise.expr.errors import EvaluationError
    from rollwise.expr.limits import Budget
    from rollwise.expr.patterns import Patterns

    patterns, matched = Patterns(Budget(_QUICK_MATCH_STEPS)), set[str]()
    with suppress(EvaluationError):
        for rule in rules[:MAX_METRICS]:
            if "{" not in rule.metric_name:  # The cost of a counted repetition shows only once it is compiled.
                matched.update(name for name in names if patterns.matches(name, rule.metric_name))
    return matched
