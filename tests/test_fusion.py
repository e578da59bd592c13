"""The source of the GPU's fused kernels, run here as Python so that no GPU is needed."""

import re

import numpy as np
import pytest
from scipy import special

from brisknet.backends.array.namespace import xp
from brisknet.formulas.activations import NONLINEARITIES
from brisknet.formulas.losses import LOSSES
from brisknet.formulas.normalisation import running_averages
from brisknet.formulas.updates import RULES, Step, adam_constants

pytest.importorskip("torch")
from brisknet.backends.device.fusion import Trace

CUDA_FUNCTIONS = {**vars(np), "normcdf": special.ndtr}


def traced(formula, n_operands):
    trace = Trace()
    results = formula(trace, *(trace.input(None) for _ in range(n_operands)))
    return trace.source(results), trace.numbers


def assert_fuses(formula, *operands):
    source, numbers = traced(formula, len(operands))
    variables = numbers | {f"x{index}": each for index, each in enumerate(operands)}
    for name, value in re.findall(r"(\w+) = ([^;]+);", source):
        value = re.sub(r"(.+) \? (.+) : (.+)", r"where(\1, \2, \3)", value.replace("::", ""))
        variables[name] = eval(value, CUDA_FUNCTIONS, variables)
    for index, expected in enumerate(formula(xp, *operands)):
        np.testing.assert_allclose(variables[f"y{index}"], expected, rtol=1e-12)


def updating(rule, constants):
    def formula(xp, theta, gradient, rate, number, *moments):
        step = Step(rate, number, constants)
        changed, moved = rule.apply(xp, theta, gradient, moments, step, 0.1, 0.2)
        return [*moved] if changed is None else [*moved, changed]

    return formula


@pytest.mark.parametrize("name", NONLINEARITIES)
def test_activations(name, rng):
    h, (z, dq) = NONLINEARITIES[name], rng.normal(size=(2, 50))
    z[0] = np.nan
    assert_fuses(lambda xp, z, dq: [h.forward(xp, z), h.backward(xp, z, dq)], z, dq)


@pytest.mark.parametrize("name", LOSSES)
def test_losses(name, rng):
    assert_fuses(LOSSES[name], rng.normal(size=50), *rng.random((2, 50)))


@pytest.mark.parametrize("name", RULES)
def test_updates(name, rng):
    formula = updating(RULES[name], adam_constants(0.9, 0.99, 1e-8))
    assert_fuses(formula, *rng.random((4 + RULES[name].n_moments, 50)))


def test_running_averages(rng):
    assert_fuses(lambda xp, *x: running_averages(xp, x[:2], *x[2:]), *2 * rng.random((7, 50)))


def test_other_settings_give_the_same_source_and_so_compile_nothing():
    (one, numbers), (other, other_numbers) = (
        traced(updating(RULES["adam"], adam_constants(beta, 0.99, 1e-8)), 6) for beta in (0.5, 0.9)
    )
    assert one == other
    assert numbers != other_numbers
