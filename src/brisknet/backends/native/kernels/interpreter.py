"""The small native loop that runs a table of kernel calls.

A table is a run of entries that ends in 0. Each entry is

    function, n_arguments, n_patches, arguments..., patches...

and a patch is one term of an argument that varies. The function REPEAT loops over the table that
follows it.
"""

from enum import IntEnum

from brisknet.backends.native.codegen.builder import Builder
from brisknet.backends.native.codegen.kernel import Ints, kernel
from brisknet.backends.native.codegen.system import call_address
from brisknet.backends.native.codegen.values import INT

REPEAT = 1
MOST_ARGUMENTS = 32


class Patch(IntEnum):
    """An argument's terms follow each other, and are summed in a register: adding to memory that
    a vector has just been stored to stalls.
    """

    ARGUMENT = 0
    VARIABLE = 1
    COEFFICIENT = 2
    IS_FIRST = 3


class RepeatArgument(IntEnum):
    """Each piece sets three variables from VARIABLE on: its number, its start and its size."""

    TOTAL = 0
    SIZE = 1
    VARIABLE = 2
    BODY_LENGTH = 3


@kernel
def interpret(k: Builder, table: Ints, variables: Ints) -> None:
    arguments = k.stack(INT, MOST_ARGUMENTS)
    position = k.variable(0)
    with k.while_(lambda: table[position.get()] != 0):
        entry = table + position.get()
        function, n_arguments, n_patches = entry[0], entry[1], entry[2]
        with k.loop(n_arguments, step=k.lanes) as at:
            arguments.store(at, entry.load(3 + at))
        value = k.variable(0)
        with k.loop(n_patches) as index:
            patch = entry + (3 + n_arguments + len(Patch) * index)
            argument, variable, coefficient, is_first = (patch[int(name)] for name in Patch)
            so_far = k.where(is_first != 0, entry[3 + argument], value.get())
            value.set(so_far + variables[variable] * coefficient)
            arguments[argument] = value.get()
        position.add(3 + n_arguments + len(Patch) * n_patches)

        with k.when(function != REPEAT):
            call_address(function, arguments)
        with k.when(function == REPEAT):
            total, size, variable, length = (arguments[int(name)] for name in RepeatArgument)
            piece = variables + variable
            piece[0] = 0
            with k.blocks(total, size) as (first, count):
                piece[1], piece[2] = first, count
                interpret(k, table=table + position.get(), variables=variables)
                piece[0] = piece[0] + 1
            position.add(length)
