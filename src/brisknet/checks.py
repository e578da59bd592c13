"""Checks of users' settings, whose errors say what was given and what is allowed."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Allowed:
    description: str
    accepts: Callable[[Any], bool]

    def __or__(self, other: Allowed) -> Allowed:
        return Allowed(
            f"{self.description}, or {other.description}",
            lambda value: self.accepts(value) or other.accepts(value),
        )

    def check(self, name: str, value: Any) -> None:
        if not self.accepts(value):
            raise ValueError(f"{name} must be {self.description}; got {value!r}.")


def one_of(*options: str | float | None) -> Allowed:
    listed = ", ".join(map(repr, options))
    return Allowed(
        listed if len(options) == 1 else f"one of {listed}",
        lambda value: (value is None or isinstance(value, str | Real)) and value in options,
    )


def number(low: float, high: float = math.inf, ends: str = "[)") -> Allowed:
    def accepts(value: Any) -> bool:
        if not isinstance(value, Real):
            return False
        size = float(value)
        return low < size < high or (size, ends[0]) == (low, "[") or (size, ends[1]) == (high, "]")

    return Allowed(f"a number in {ends[0]}{low}, {high}{ends[1]}", accepts)


def whole_number(least: int) -> Allowed:
    return Allowed(
        f"a whole number of at least {least}",
        lambda value: isinstance(value, Integral) and int(value) >= least,
    )


def sequence_of(item: Allowed) -> Allowed:
    def accepts(value: Any) -> bool:
        is_sequence = hasattr(value, "__len__") and not isinstance(value, str | dict | set)
        return is_sequence and getattr(value, "ndim", 1) == 1 and all(map(item.accepts, value))

    return Allowed(f"a sequence in which each is {item.description}", accepts)


NONE = one_of(None)
BOOLEAN = Allowed("True or False", lambda value: isinstance(value, bool | np.bool_))
CALLABLE = Allowed("a function", callable)
COUNT = whole_number(1)
POSITIVE = number(0, ends="()")
NOT_NEGATIVE = number(0)
FRACTION = number(0, 1)
