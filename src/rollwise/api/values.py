"""Parses the values that Kubernetes writes as strings: percentages, durations and resource quantities."""

import math
import re
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

from rollwise.durations import SECOND, parse_duration_ns

_INTEGER = re.compile(r"[-+]?[0-9]{1,18}")


def parse_int(value: int | str) -> int | None:
    """Returns `value` as an integer, or None. Unlike `int`, it takes no spaces, underscores or foreign digits."""
    if isinstance(value, int):
        return value
    return int(value) if _INTEGER.fullmatch(value) else None


@lru_cache(maxsize=256)
def scaled_value(value: int | str, total: int, *, round_up: bool) -> int:
    """Returns a number as it is, and a string as that percentage of `total`. Raises ValueError.

    "25%" of 10 is 3 with `round_up` and 2 without. As in Argo Rollouts, "25" means the same as "25%".
    """
    if isinstance(value, int):
        return value
    percent = parse_int(value.replace("%", ""))
    if percent is None:
        raise ValueError(f'invalid percentage "{value}": expected a whole number, as in "25%"')
    return -(-percent * total // 100) if round_up else percent * total // 100


def parse_duration(text: str) -> float:
    """Returns the length in seconds of a duration in Go's syntax, such as `1h30m`. Raises ValueError."""
    return parse_duration_ns(text) / SECOND


_DECIMAL = {"n": -9, "u": -6, "m": -3, "": 0, "k": 3, "M": 6, "G": 9, "T": 12, "P": 15, "E": 18}
_DECIMAL_BY_POWER = {power: suffix for suffix, power in _DECIMAL.items()}
_BINARY = ("", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei")
# Limits on digits keep "1e999999999" from being worked out.
_QUANTITY = re.compile(r"([-+]?)([0-9]{0,64})(?:\.([0-9]{0,64}))?([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]{1,3})?")
# Go reads a bare suffix, as in "Mi", as zero, except for these.
_NO_NUMBER = re.compile(r"|[-+]?\.?([PE]i|[eE]-0*[1-9][0-9]+)")
_NANO = 10**9


class Quantity(NamedTuple):
    """A resource quantity, such as `500m` or `1.5Gi`."""

    value: Fraction
    text: str
    """What Go writes after reading it: mostly a canonical form, sometimes the original spelling."""

    @property
    def thousandths(self) -> int:
        """Returns the amount in thousandths, rounded up, which is how the API server stores a resource."""
        return math.ceil(self.value * 1000)


@lru_cache(maxsize=256)
def parse_quantity(text: str) -> Quantity:
    """Parses a quantity as Go's `resource.Quantity` does. Raises ValueError.

    The pod hash covers the text that Go writes back: `2.5Gi` becomes `2560Mi`, and `0.35` becomes `350m`.
    """
    match = _QUANTITY.fullmatch(text)
    if not match or _NO_NUMBER.fullmatch(text):
        raise ValueError(f'"{text}" is not a quantity, such as 500m, 2 or 1.5Gi')
    sign, whole, fraction, suffix = match.groups("")
    whole = whole.lstrip("0") or "0"
    number = Fraction(int(whole + fraction), 10 ** len(fraction))
    if suffix.endswith("i"):
        value = min(_round_up(number * 1024 ** _BINARY.index(suffix)), Fraction(2**63 - 1))
        canonical = _binary_text(value)
        as_written = not fraction and len(whole) + 3 * _BINARY.index(suffix) <= 14 and int(whole) % 8 != 0
    else:
        power = _DECIMAL[suffix] if suffix in _DECIMAL else int(suffix[1:])
        value = _round_up(number * Fraction(10) ** power)
        canonical = _decimal_text(value, exponent=suffix not in _DECIMAL)
        as_written = _looks_canonical(whole + fraction, power - len(fraction))
    if sign == "-" and value:
        value, canonical = -value, f"-{canonical}"
    return Quantity(value, text if as_written else canonical)


def _looks_canonical(digits: str, power: int) -> bool:
    """Returns whether Go keeps a decimal quantity's spelling, as it does for "1.250" and "+2" but not "1.25"."""
    return len(digits) <= 18 and power >= -9 and power % 3 == 0 and digits[0] != "0" and not digits.endswith("000")


def _round_up(value: Fraction) -> Fraction:
    """Rounds up to a billionth, which is the finest that a quantity holds."""
    return Fraction(math.ceil(value * _NANO), _NANO)


def _decimal_text(value: Fraction, *, exponent: bool) -> str:
    """Returns a whole number with the largest decimal suffix that fits: `1500m`, or `1500e-3` with `exponent`."""
    if not value:
        return "0"
    number, power = int(value * _NANO), -9
    while number % 1000 == 0:
        number, power = number // 1000, power + 3
    if exponent and power:
        return f"{number}e{power}"
    # Past exa there is no suffix, and Go writes none: "1000E" becomes "1".
    return f"{number}{_DECIMAL_BY_POWER.get(power, '')}"


def _binary_text(value: Fraction) -> str:
    """Returns a whole number with the largest binary suffix that fits, or else the decimal form."""
    if value < 1024 or value.denominator != 1:
        return _decimal_text(value, exponent=False)
    number, power = int(value), 0
    while number % 1024 == 0:
        number, power = number // 1024, power + 1
    return f"{number}{_BINARY[power]}"
