"""exp, log and a cosine in plain arithmetic, for compiled code.

A call into the C library stops a loop from vectorising. These have no calls and no tables, and are within
a few units in the last place.
"""

import math

import numpy as np

_LN2_HIGH = 0.693147180369123816490  # Its low bits are zero, so a small whole multiple is exact.
_LN2_LOW = 1.90821492927058770002e-10
_LOG2_E = 1 / math.log(2)
_ROUNDER = 1.5 * 2.0**52
_EXP = tuple(1 / math.factorial(k) for k in range(14))
_ATANH = tuple(2 / (2 * k + 1) for k in range(12))
_COS = tuple((-1) ** k / math.factorial(2 * k) for k in range(12))


def _cubic(x: float, a: float, b: float, c: float, d: float) -> float:
    return (a + x * b) + (x * x) * (c + x * d)


def _twelve_terms(x: float, c: tuple[float, ...]) -> float:
    # Estrin's scheme: three short chains overlap where Horner's one long chain would wait.
    fourth = (x * x) * (x * x)
    high = _cubic(x, c[4], c[5], c[6], c[7]) + fourth * _cubic(x, c[8], c[9], c[10], c[11])
    return _cubic(x, c[0], c[1], c[2], c[3]) + fourth * high


def _two_to(power: int) -> float:
    return np.int64((power + 1023) << 52).view(np.float64)


def exp(x: float) -> float:
    x = min(max(x, -746.0), 710.0)
    shifted = x * _LOG2_E + _ROUNDER
    twos = shifted - _ROUNDER
    rest = (x - twos * _LN2_HIGH) - twos * _LN2_LOW
    series = 1.0 + (rest + rest * rest * _twelve_terms(rest, _EXP[2:]))
    power = np.float64(shifted).view(np.int64) - np.float64(_ROUNDER).view(np.int64)
    # Two factors, so that the result overflows and underflows as the true value does.
    return series * _two_to(int(power >> 1)) * _two_to(int(power - (power >> 1)))


def log(x: float) -> float:
    """For a positive, normal ``x``."""
    bits = np.float64(x).view(np.int64)
    twos = (bits - 0x3FE6A09E667F3BCD) >> 52  # Leaves the mantissa between 1/sqrt(2) and sqrt(2).
    mantissa = np.int64(bits - (twos << 52)).view(np.float64)
    ratio = (mantissa - 1.0) / (mantissa + 1.0)
    return float(twos * _LN2_HIGH + (ratio * _twelve_terms(ratio * ratio, _ATANH) + twos * _LN2_LOW))


def cos_half_turn(x: float) -> float:
    """cos(pi x) for ``x`` from 0 to 1, to an absolute error near 1e-16."""
    angle = math.pi * min(x, 1.0 - x)
    value = _twelve_terms(angle * angle, _COS)
    return value if x <= 0.5 else -value
