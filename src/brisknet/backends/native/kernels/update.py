"""The optimiser's step on a stretch of theta."""

from brisknet.backends.native.codegen.builder import Builder
from brisknet.backends.native.codegen.kernel import Doubles, Flag, Int, Real, Reals, kernel
from brisknet.backends.native.codegen.values import FLOAT64, Pointer, Value
from brisknet.backends.native.codegen.vector_math import VectorMath
from brisknet.formulas.updates import RULES, Rule, Step

# Adam's root and division are a long chain, so as many vectors take turns as the registers hold.
REGISTERS_PER_VECTOR = 8


@kernel
def _update(
    k: Builder,
    theta: Reals,
    moments: Reals,
    moment_bytes: Int,
    gradient: Reals,
    width: Int,
    gap: Int,
    count: Int,
    rate: Doubles,
    step_number: Int,
    constants: Doubles,
    regularised: Flag,
    alpha: Real,
    decay: Real,
    batch: Int,
    squared_weights: Doubles,
    rule: Rule,
) -> None:
    """The gradient may be in rows of `width` values, at least a vector's, with a `gap` between."""
    step = Step(
        rate[0].to(k.real),
        step_number.to(k.real),
        [constants[i].to(k.real) for i in range(rule.n_constants)],
    )
    penalty = k.where(regularised, alpha / batch.to(k.real), 0.0)
    shrink = k.where(regularised, decay, 0.0)
    states = [Pointer.at(moments.address + i * moment_bytes, k.real) for i in range(rule.n_moments)]
    squares = k.variable(0.0, k.vector)
    row_end, skipped = k.variable(k.where(gap == 0, count, width)), k.variable(0)

    def gradient_at(at: Value) -> Value:
        is_next_row = at >= row_end.get()
        row_end.add(k.where(is_next_row, width, 0))
        skipped.add(k.where(is_next_row, gap, 0))
        here = gradient + (at + skipped.get())
        return k.where(k.first_lanes(row_end.get() - at), here.load(), here.load(gap))

    def change(at: Value, mask: Value | None, n_vectors: int = 1) -> None:
        with k.widened(n_vectors):
            found = k.variable(gradient.load(at + skipped.get()))
        with k.when(at + n_vectors * k.lanes > row_end.get()):
            found.set(k.joined([gradient_at(at + i * k.lanes) for i in range(n_vectors)]))
        with k.widened(n_vectors):
            old, old_moments = theta.load(at, mask), [state.load(at, mask) for state in states]
            for part in k.registers_of(old):
                squares.add(part * part)
            new, new_moments = rule.apply(
                VectorMath(k), old, found.get(), old_moments, step, penalty, shrink
            )
            for state, moment in zip(states, new_moments, strict=True):
                state.store(at, moment, mask)
            if new is not None:
                theta.store(at, new, mask)

    # A vector that straddles two cache lines costs twice as much to load, and more to store.
    head = k.minimum(-theta.address % k.target.vector_bytes // (k.real.bits // 8), count)
    with k.when(head > 0):
        change(k.value(0), k.first_lanes(head))
    at_once = k.target.registers // REGISTERS_PER_VECTOR
    rest = head + (count - head & -at_once * k.lanes)
    with k.loop(rest, start=head, step=at_once * k.lanes) as at:
        change(at, None, at_once)
    with k.blocks(count - rest, k.lanes) as (at, n_left):
        change(rest + at, k.first_lanes(n_left))
    with k.when(regularised):
        squared_weights[0] = squared_weights[0] + k.sum_lanes(squares.get()).lane(0).to(FLOAT64)


UPDATE = {name: _update.variant(name, rule=rule) for name, rule in RULES.items()}
