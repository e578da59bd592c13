"""ReLU and its gradient, applied to a product's sums while they are still in registers."""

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
        places = [
            (row + vector * k.lanes, total)
            for row, row_sums in zip(rows, sums, strict=True)
            for vector, total in enumerate(row_sums)
        ]
        with k.when(self.ending == Ending.ACTIVATION):
            for _, total in places:
                total.set(FUSED.forward(VectorMath(k), total.get()))
        with k.when(self.ending == Ending.GRADIENT):
            for place, total in places:
                kept = Pointer.at(place.address + self.kept, k.real).load()
                total.set(FUSED.backward(VectorMath(k), kept, total.get()))
        for place, total in places:
            place.store(0, total.get())
