"""The optimiser's step on a stretch of theta."""

from brisknet.backends.native.codegen.builder import Builder
from brisknet.backends.native.codegen.kernel import Doubles, Flag, Int, Real, Reals, kernel
from brisknet.backends.native.codegen.values import FLOAT64, Value
from brisknet.backends.native.codegen.vector_math import VectorMath
from brisknet.formulas.updates import RULES, Rule, Step


@kernel
def _update(
    k: Builder,
    theta: Reals,
    moments: Reals,
    moment_stride: Int,
    gradient: Reals,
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
    step = Step(
        rate[0].to(k.real),
        step_number.to(k.real),
        [constants[i].to(k.real) for i in range(rule.n_constants)],
    )
    penalty = k.where(regularised, alpha / batch.to(k.real), 0.0)
    shrink = k.where(regularised, decay, 0.0)
    states = [moments + i * moment_stride for i in range(rule.n_moments)]
    squares = k.variable(0.0, k.vector)

    def change(at: Value, mask: Value | None) -> None:
        old, old_moments = theta.load(at, mask), [state.load(at, mask) for state in states]
        squares.add(old * old)
        new, new_moments = rule.apply(
            VectorMath(k), old, gradient.load(at), old_moments, step, penalty, shrink
        )
        for state, moment in zip(states, new_moments, strict=True):
            state.store(at, moment, mask)
        if new is not None:
            theta.store(at, new, mask)

    k.each_vector(count, change)
    with k.when(regularised):
        squared_weights[0] = squared_weights[0] + k.sum_lanes(squares.get()).lane(0).to(FLOAT64)


UPDATE = {name: _update.variant(name, rule=rule) for name, rule in RULES.items()}
