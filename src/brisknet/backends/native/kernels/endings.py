"""ReLU and its gradient, applied to a product's sums while they are still in registers."""

import itertools
from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

from brisknet.backends.native.codegen.builder import Builder, Variable
from brisknet.backends.native.codegen.values import Pointer, Value
from brisknet.backends.native.codegen.vector_math import VectorMath
from brisknet.formulas.activations import NONLINEARITIES

FUSED = NONLINEARITIES["relu"]


class Ending(IntEnum):
    NONE = 0
    ACTIVATION = 1
    GRADIENT = 2


class Output(NamedTuple):
    """`kept` is the distance in bytes from c to the activations, which are laid out as it is."""

    ending: Value
    kept: Value

    def store(
        self, k: Builder, rows: Sequence[Pointer], sums: Sequence[Sequence[Variable]]
    ) -> None:
        xp, columns = VectorMath(k), range(0, len(sums[0]) * k.lanes, k.lanes)
        with k.when(self.ending == Ending.ACTIVATION):
            for total in itertools.chain(*sums):
                total.set(FUSED.forward(xp, total.get()))
        with k.when(self.ending == Ending.GRADIENT):
            for row, totals in zip(rows, sums, strict=True):
                kept = Pointer.at(row.address + self.kept, k.real)
                for column, total in zip(columns, totals, strict=True):
                    total.set(FUSED.backward(xp, kept.load(column), total.get()))
        for row, totals in zip(rows, sums, strict=True):
            for column, total in zip(columns, totals, strict=True):
                row.store(column, total.get())
