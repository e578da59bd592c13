"""The formulas' namespace for vectors. LLVM's own exp and log would call libm lane by lane."""

import functools
import math
from collections.abc import Sequence

import numpy as np
from scipy.fft import dct
from scipy.special import erfcx

from brisknet.backends.native.codegen.builder import Builder
from brisknet.backends.native.codegen.values import Type, Value

# ln 2 in two parts. The first is so short that its product with an exponent is exact.
LN2_HIGH = 355 / 512
LN2_LOW = -2.1219444005469058e-4
TAIL_PIVOT = 4.0


@functools.cache
def _normal_tail_polynomial(degree: int) -> list[float]:
    """P(Z > x) exp(x^2 / 2) (x + c) as a polynomial in (x - c) / (x + c), where it is smooth."""

    n_nodes = 256
    t = np.cos(np.pi * (np.arange(n_nodes) + 0.5) / n_nodes)
    x = TAIL_PIVOT * (1 + t) / (1 - t)
    # At these nodes, a cosine transform gives the Chebyshev series.
    series = dct(0.5 * erfcx(x / math.sqrt(2)) * (x + TAIL_PIVOT))[: degree + 1] / n_nodes
    series[0] /= 2
    return [float(c) for c in np.polynomial.chebyshev.cheb2poly(series)]


class VectorMath:
    """Series as long as the precision needs: accurate to a few units in the last place."""

    def __init__(self, k: Builder) -> None:
        self._k = k
        self._double = k.real.bits == 64
        self._mantissa_bits, self._bias = (52, 1023) if self._double else (23, 127)
        self.where, self.maximum, self.minimum = k.where, k.maximum, k.minimum

    def abs(self, x: Value) -> Value:
        return self._k.intrinsic(f"fabs.{x.type.suffix}", x.type, x)

    def floor(self, x: Value) -> Value:
        return self._k.intrinsic(f"floor.{x.type.suffix}", x.type, x)

    def sqrt(self, x: Value) -> Value:
        return self._k.intrinsic(f"sqrt.{x.type.suffix}", x.type, x)

    def _polynomial(self, x: Value, coefficients: Sequence[float]) -> Value:
        total = self._k.value(coefficients[-1], x.type)
        for coefficient in reversed(coefficients[:-1]):
            total = total * x + coefficient
        return total

    def _split_exp(self, x: Value) -> tuple[Value, Value]:
        """2^(n-1) and e^r - 1, where x = n ln 2 + r. Halving lets n reach the top exponent."""
        underflow, overflow = (1 - self._bias) * math.log(2), (self._bias + 1.25) * math.log(2)
        x = self.minimum(self.maximum(x, underflow), overflow)
        # Adding this rounds to an integer, and leaves n + bias - 1 in the lowest bits.
        rounder = 1.5 * 2.0**self._mantissa_bits + self._bias - 1
        shifted = x * (1 / math.log(2)) + rounder
        n = shifted - rounder
        r = x - n * LN2_HIGH - n * LN2_LOW
        series = [1 / math.factorial(power) for power in range(1, 14 if self._double else 8)]
        exponent = shifted.view(Type("i", x.type.bits, x.type.lanes)) << self._mantissa_bits
        return exponent.view(x.type), r * self._polynomial(r, series)

    def exp(self, x: Value) -> Value:
        """Results next to the subnormal range are zero."""
        half_power, rest = self._split_exp(x)
        return half_power * (2.0 * rest + 2.0)

    def expm1(self, x: Value) -> Value:
        half_power, rest = self._split_exp(x)
        return 2.0 * (half_power * rest + (half_power - 0.5))

    def log(self, x: Value) -> Value:
        """For positive, normal numbers. Infinity gives NaN."""
        integer = Type("i", x.type.bits, x.type.lanes)
        bits = x.view(integer)
        exponent = (bits - self._k.value(math.sqrt(0.5), x.type).view(integer)) >> (
            self._mantissa_bits
        )
        mantissa = (bits - (exponent << self._mantissa_bits)).view(x.type)
        s = (mantissa - 1.0) / (mantissa + 1.0)
        series = [2 / (2 * term + 1) for term in range(11 if self._double else 5)]
        whole = exponent.to(Type("i", 32)).to(self._k.real)
        return whole * math.log(2) + s * self._polynomial(s * s, series) + (x - x)

    def log1p(self, x: Value) -> Value:
        rounded = 1.0 + x
        return self.log(rounded) + (x - (rounded - 1.0)) / rounded

    def tanh(self, x: Value) -> Value:
        shrunk = self.expm1(-2.0 * self.abs(x))
        size = shrunk / (shrunk + 2.0)
        return self._k.intrinsic(f"copysign.{x.type.suffix}", x.type, size, x)

    def normal_cdf(self, x: Value) -> Value:
        inverse = 1.0 / (self.abs(x) + TAIL_PIVOT)
        coefficients = _normal_tail_polynomial(22 if self._double else 9)
        smooth = self._polynomial(1.0 - 2 * TAIL_PIVOT * inverse, coefficients)
        tail = self.exp(-0.5 * x * x) * smooth * inverse
        return self.where(x > 0.0, 1.0 - tail, tail)
