"""Limits on the size of a run and on the work of checking it, and the means to count and to reuse that work.

Work is counted and not timed, so the controller and `lint` reject the same specs on every machine.
"""

import math
from collections.abc import Callable, Collection, Iterable
from typing import TypeVar, TypeVarTuple

import msgspec

from rollwise.api import go_json
from rollwise.api.analysis import AnalysisRunSpec, AnalysisTemplate, AnalysisTemplateSpec
from rollwise.nesting import count_values

MAX_METRICS = 200
"""The most metrics in one run, and also the most `dryRun` and `measurementRetention` rules."""
MAX_NAME_BYTES = 253
MAX_SPEC_BYTES = MAX_RESULT_BYTES = 512 * 2**10  # That leaves a third of etcd's 1.5 MiB to the metadata.
MAX_SPEC_VALUES = 50_000
MAX_PLACEHOLDERS = 5000
MAX_INSERTED = 512 * 2**10
"""The most characters that arguments may put into all of a run's metrics together."""
MAX_METRIC_BYTES = 128 * 2**10
"""The size of one metric after substitution. A Job metric may be larger, since no query is made from it."""
MAX_SECRET_ARGUMENTS, MAX_SECRET_BYTES = 100, 128 * 2**10
MAX_TEMPLATES, MAX_TEMPLATE_BYTES = 200, 2**20
"""The number and the total size of the templates that one Rollout or Experiment uses."""
MAX_STEPS = 4_000_000
MAX_MEASURING = 50
"""How many of a run's measurements may be under way at once."""
LONGEST_RUN_MESSAGE = 2000
"""The bytes of a run's message. A Rollout or an Experiment copies no more than this, whoever wrote it."""

STEPS_PER_BYTE = 2
_BYTES_READ_PER_STEP = 8
TOO_COSTLY = f"needs more than {MAX_STEPS:,} steps to check; use fewer or simpler conditions and patterns"
TOO_MANY_TEMPLATES = f"at most {MAX_TEMPLATES} analysis templates may be used, nested ones included"

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")


class WorkBudget:
    """Counts work in steps of about half a microsecond, and raises `error` once more than `limit` are spent.

    Steps are also charged to the budget that this one is `within`.
    """

    def __init__(
        self, limit: float = math.inf, error: Exception | None = None, within: "WorkBudget | None" = None
    ) -> None:
        self._left, self._error, self._within = limit, error, within

    def spend(self, steps: int) -> None:
        """Charges so many steps, and raises the budget's error if that exceeds its limit."""
        self._left -= steps
        if self._left < 0 and self._error:
            raise self._error
        if self._within:
            self._within.spend(steps)

    def spend_on_reading(self, objects: Iterable[msgspec.Struct], times: int = 1) -> None:
        """Charges for going through the objects `times` times, as in merging templates or looking up a field."""
        self.spend(times * sum(len(msgspec.json.encode(obj)) for obj in objects) // _BYTES_READ_PER_STEP)

    def expression_error(self, expression: str) -> str:
        """Returns why an expression can never be evaluated, or "", and charges for finding out."""
        from rollwise import expr

        error, steps = expr.examine(expression)
        self.spend(steps)
        return error


def stored_size(value: object) -> int:
    """Returns the bytes that a value takes in etcd, where Go's JSON writes `<` as six."""
    return len(go_json.encode(value))


def shorten(text: str, size: int) -> str:
    """Returns the text, cut and ended with "..." if it would take more than `size` bytes in etcd."""
    if len(text) <= size and stored_size(text) <= size + 2:
        return text
    text = text[: size - 3]
    while (excess := stored_size(text) - 2 - (size - 3)) > 0:
        text = text[: -math.ceil(excess / 6)]
    return f"{text}..."


def size_problem(spec: AnalysisRunSpec | AnalysisTemplateSpec, budget: WorkBudget) -> str:
    """Returns the size limit that a spec exceeds, or "". Charges the budget for going through the spec."""
    if max(len(spec.metrics), len(spec.dry_run), len(spec.measurement_retention)) > MAX_METRICS:
        return f"a run may have at most {MAX_METRICS} metrics, and as many rules of each kind"
    if len(encoded := go_json.encode(spec)) > MAX_SPEC_BYTES:
        return f"a run's spec may take at most {MAX_SPEC_BYTES >> 10} KiB, and this takes {len(encoded) >> 10:,}"
    if count_values(encoded) > MAX_SPEC_VALUES:
        return f"a run's spec may have at most {MAX_SPEC_VALUES:,} fields and list items"
    if sum(bool(arg.value_from and arg.value_from.secret_key_ref) for arg in spec.args) > MAX_SECRET_ARGUMENTS:
        return f"a run may have at most {MAX_SECRET_ARGUMENTS} arguments from Secrets"
    budget.spend(STEPS_PER_BYTE * len(encoded))
    return ""


def templates_problem(templates: Collection[AnalysisTemplate]) -> str:
    """Returns the limit that one object's templates exceed when taken together, or ""."""
    if len(templates) > MAX_TEMPLATES:
        return TOO_MANY_TEMPLATES
    room = MAX_TEMPLATE_BYTES
    for template in templates:
        if (room := room - len(msgspec.json.encode(template))) < 0:
            return f"the analysis templates may take at most {MAX_TEMPLATE_BYTES >> 20} MiB together"
    return ""


class Memo:
    """Computes what depends only on a spec. Planners go through it so that the controller can cache the results.

    This class computes afresh each time. The controller's subclass remembers results, and hands slow work to its worker
    process.
    """

    def result(self, function: Callable[[*Arguments, WorkBudget], T], *arguments: *Arguments) -> T:
        """Returns `function(*arguments, budget)`.

        `function` must be pure, return its problems instead of raising them, and charge its work to the budget. The
        controller's subclass may abandon the plan with an exception, and plan again once it has the result.
        """
        return function(*arguments, WorkBudget())
