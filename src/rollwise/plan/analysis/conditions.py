"""Evaluates a metric's `successCondition` and `failureCondition` on what its provider has read."""

from collections.abc import Collection
from datetime import datetime

from rollwise.api.analysis import Metric
from rollwise.plan.analysis.phases import ERROR, FAILED, INCONCLUSIVE, SUCCESSFUL

_WITHHELD = "it holds a secret, so no more is shown"
_NO_DATA = "result is empty (the query found no data)"


def evaluate_result(metric: Metric, result: object, now: datetime, *, secret: Collection[str] = ()) -> tuple[str, str]:
    """Returns the phase and the message of a measurement with this result.

        failureCondition is true                          Failed
        successCondition is true or absent                Successful
        both are given, and neither is true               Inconclusive
        only successCondition is given, and is false      Failed

    `secret` names the conditions that contain a secret. Their errors are withheld, since an error may quote a part.
    """
    from rollwise import expr

    matched = {}
    for field, text in conditions_of(metric).items():
        try:
            matched[field] = expr.holds(text, result, now)
        except expr.ExprError as error:
            detail = _WITHHELD + ("; " + _NO_DATA) * _is_empty(result) if field in secret else error
            return ERROR, f"could not evaluate {field}: {detail}"
    if matched.get("failureCondition"):
        phase = FAILED
    elif matched.get("successCondition", True):
        return SUCCESSFUL, ""
    else:
        phase = INCONCLUSIVE if "failureCondition" in matched else FAILED
    if _is_empty(result):
        return phase, f"{_NO_DATA}; check its labels and its time range, or wait for data with initialDelay"
    expects_nan = "isNaN" in metric.success_condition + metric.failure_condition
    return phase, "" if expects_nan else expr.nan_note(result)


def conditions_of(metric: Metric) -> dict[str, str]:
    """Returns the conditions that the metric sets, by field name."""
    conditions = {"successCondition": metric.success_condition, "failureCondition": metric.failure_condition}
    return {field: text for field, text in conditions.items() if text}


def _is_empty(result: object) -> bool:
    return result is None or result == []
