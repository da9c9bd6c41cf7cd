"""exp, log and a sine in plain arithmetic, for compiled code.

A call into the C library stops a loop from vectorising. These have no calls and no tables.
"""

import math
from typing import Any

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

_LN2_HIGH = 0.693147180369123816490  # Its low bits are zero, so a small whole multiple is exact.
_LN2_LOW = 1.90821492927058770002e-10
_LOG2_E = 1 / math.log(2)
_ROUNDER = 1.5 * 2.0**52


def _economised(series: list[float], terms: int, reach: float) -> tuple[float, ...]:
    """A power series, highest term first, cut short with the least error between −reach and reach."""
    long = Polynomial(series).convert(kind=Chebyshev, domain=(-reach, reach))
    return tuple(long.truncate(terms).convert(kind=Polynomial).coef[::-1].tolist())


#: (exp(x) − 1 − x) / x²
_EXP = _economised([1 / math.factorial(k) for k in range(2, 18)], 10, math.log(2) / 2)
#: 2 atanh(x) / x and sin(πx) / x, as series in x², in single precision.
_ATANH = tuple(np.float32(2 / (2 * k + 1)) for k in range(4, -1, -1))
_SINE = tuple(np.float32((-1) ** (k // 2) * math.pi**k / math.factorial(k)) for k in range(11, 0, -2))


def multiply_add(a: Any, b: Any, c: Any) -> Any:
    """Compiled code rounds this once, on every processor. In single precision, so does Python here."""
    return type(a)(float(a) * float(b) + float(c))


def _polynomial(x: Any, coefficients: Any) -> Any:
    total = coefficients[0]
    for coefficient in coefficients[1:]:
        total = multiply_add(total, x, coefficient)
    return total


def _reduced_exp(x: float) -> tuple[float, int]:
    """exp(x) as a factor near 1, and a power of two in the low bits of a word."""
    shifted = multiply_add(x, _LOG2_E, _ROUNDER)
    twos = shifted - _ROUNDER
    rest = multiply_add(twos, -_LN2_LOW, multiply_add(twos, -_LN2_HIGH, x))
    factor = multiply_add(multiply_add(_polynomial(rest, _EXP), rest, 1.0), rest, 1.0)
    return factor, np.float64(shifted).view(np.int64)  # type: ignore[return-value]


def _two_to(power: int) -> float:
    return np.int64((power + 1023) << 52).view(np.float64)


def exp(x: float) -> float:
    """Within a few units in the last place."""
    factor, bits = _reduced_exp(min(max(x, -746.0), 710.0))
    power = bits - np.float64(_ROUNDER).view(np.int64)
    # Two factors, so that the result overflows and underflows as the true value does.
    return factor * _two_to(int(power >> 1)) * _two_to(int(power - (power >> 1)))


def exp_of_negative(x: float) -> float:
    """The same in fewer instructions, for ``x`` from −708 to 0."""
    factor, bits = _reduced_exp(x)
    return np.int64(np.float64(factor).view(np.int64) + (bits << 52)).view(np.float64)


def inverse(temperature: float) -> float:
    # One division for all lanes. It stays finite, so that a tie gives 0 and not NaN.
    return min(1.0 / temperature, 1e308)


def single_log(x: np.float32) -> Any:
    """In single precision, for a positive, normal ``x``."""
    bits = np.float32(x).view(np.int32)
    twos = np.int32(np.int32(bits - 0x3F3504F3) >> 23)  # Leaves the mantissa between 1/sqrt(2) and sqrt(2).
    mantissa, one = np.int32(bits - (twos << 23)).view(np.float32), np.float32(1)
    ratio = (mantissa - one) / (mantissa + one)
    return multiply_add(np.float32(twos), np.float32(1 / _LOG2_E), ratio * _polynomial(ratio * ratio, _ATANH))


def single_sine(x: np.float32) -> Any:
    """sin(πx) in single precision, for ``x`` from −1/2 to 1/2."""
    return x * _polynomial(x * x, _SINE)
