"""Whether one tremble of a perturbed automaton takes over.

After a tremble, the weight x on the new action starts at b = step_size · new payoff. With probability x it
moves to x + b(1 − x), and otherwise to x(1 − a), where a = step_size · old payoff. The chance h(x) that it
tends to 1 is a power series Σ c_k x^k. When b < a, matching coefficients shows that c is the stationary law
of a chain on 1, 2, ... that rises by at most 1 per step, so balancing the flow across each cut gives

    c_k (1 − ((1 − a)/(1 − b))^k) = Σ_{f ≥ 2} C(k − 1 + f, f) b^f (c_{k+1} + ... + c_{k+f−1}),

a backward recurrence with no subtraction, and h(b) = a·c_1. When b > a the two actions swap roles.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import elementwise

from tremble.arrays import Floats
from tremble.compiler.linking import STRICT, Linker
from tremble.errors import TooLargeError, TrembleError, finite_array

#: The series has about 1 / (step_size · payoff) terms.
_SMALLEST_STEP = 1e-7


def _positive(name: str, values: ArrayLike) -> Floats:
    array = finite_array(name, values)
    if (array <= 0).any():
        raise TrembleError(f"{name} must be above 0, not {array.min():g}. A zero payoff reinforces nothing.")
    return array


def adoption_probability(
    old_payoff: ArrayLike, new_payoff: ArrayLike, step_size: ArrayLike, *, log: bool = False
) -> Any:
    """The chance that a perturbed automaton, after one tremble, ends up on the new action.

    Arguments broadcast. The relative error is near rounding, however small the chance. With ``log``, the
    natural logarithm is returned, which also holds chances below 1e-308.
    """
    step = _positive("step_size", step_size)
    old, new = np.broadcast_arrays(
        step * _positive("old_payoff", old_payoff), step * _positive("new_payoff", new_payoff)
    )
    if old.size and max(old.max(), new.max()) >= 1:
        raise TrembleError(
            f"step_size × payoff must stay below 1, but reaches {max(old.max(), new.max()):g}."
        )
    if old.size and min(old.min(), new.min()) < _SMALLEST_STEP:
        raise TooLargeError(
            f"step_size × payoff falls to {min(old.min(), new.min()):g}, and adoption is computed down to "
            f"{_SMALLEST_STEP:g}. Use a larger step size, or shift the payoffs away from zero."
        )
    pairs, pair_of = np.unique((old + 1j * new).ravel(), return_inverse=True)
    by_pair = np.array([_compiled_log_adoption(pair.real, pair.imag) for pair in pairs.tolist()])
    logs = by_pair[pair_of].reshape(old.shape)
    return (logs if log else np.exp(logs))[()]


def _log_coefficients(a: float, b: float) -> Floats:
    """log c_1, log c_2, ..., up to a common factor, for b < a."""
    # The law peaks below 1/b with a spread near 1/sqrt(b), and then falls faster than (1 − b)^(k²/2).
    top = int(min(1 / b + 14 / math.sqrt(b) + 40, 600 / -math.log1p(-b)))
    shrink = math.log1p(-(a - b) / (1 - b))
    # ratio[k] = c_{k+1} / c_k, so that nothing overflows.
    ratio = np.zeros(top + 1)
    for k in range(top - 1, 0, -1):
        whole = math.exp(-k * math.log1p(-b))  # The sum of `weight` over all f.
        weight, used = k * b, 1 + k * b
        term, partial, flow, f = 1.0, 0.0, 0.0, 1
        while True:
            f += 1
            weight *= b * (k - 1 + f) / f
            partial += term
            if term == 0 and used < whole / 2:
                flow += (whole - used) * partial
                break
            flow += weight * partial
            used += weight
            if weight * partial < 1e-18 * flow:
                break
            term *= ratio[min(k + f - 1, top)]
        ratio[k] = -math.expm1(k * shrink) / flow
    ratio[0] = 1.0
    return np.cumsum(np.log(ratio[:top]))


def _log_adoption(a: float, b: float) -> float:
    if a == b:
        return math.log(b)
    logs = _log_coefficients(max(a, b), min(a, b))
    law = np.exp(logs - logs.max())
    if b < a:
        return float(math.log(a) - logs.max() - math.log(law.sum()))
    return math.log((law * -np.expm1(np.arange(1, len(law) + 1) * math.log1p(-b))).sum() / law.sum())


_compiled_log_adoption = Linker(options=STRICT).entry(_log_adoption)


def adoption_resistance(old_payoff: ArrayLike, new_payoff: ArrayLike) -> Any:
    """R, the limit of −step_size · ln(adoption probability) as the step size vanishes.

    It is 0 unless the move loses. Then it is the integral over x from 0 to 1 of the θ > 0 that solves
    x·exp(θv(1 − x)) + (1 − x)·exp(−θux) = 1, with u the old payoff and v the new, to about 12 digits.
    """
    old, new = np.broadcast_arrays(_positive("old_payoff", old_payoff), _positive("new_payoff", new_payoff))
    result, loses = np.zeros(old.shape), new < old
    losses, loss_of = np.unique((old - new)[loses] / new[loses], return_inverse=True)
    scaled = [
        _scaled_resistance(part) for part in np.array_split(losses, 1 + len(losses) // 1000) if part.size
    ]
    result[loses] = np.concatenate([np.zeros(0), *scaled])[loss_of] / new[loses]
    return result[()]


def _log_growth(z: Floats) -> Floats:
    """ln((e^z − 1) / z)."""
    size = np.maximum(abs(z), 1e-3)
    return np.where(
        abs(z) < 1e-3, z / 2 + z**2 / 24 - z**4 / 2880, np.maximum(z, 0) + np.log(-np.expm1(-size) / size)
    )


def _scaled_resistance(loss: Floats) -> Floats:
    """v·R, which depends only on ``loss`` = u/v − 1."""
    # Tanh-sinh quadrature, since θ has a steep logarithmic rise at x = 0 when u is much larger than v.
    spacing = 0.08
    t = spacing * np.arange(-40, 41)
    x, rest = 1 / (1 + np.exp(-np.pi * np.sinh(t))), 1 / (1 + np.exp(np.pi * np.sinh(t)))

    def excess(theta: Floats, x: Floats, rest: Floats, loss: Floats) -> Floats:
        return _log_growth(theta * rest) - _log_growth(-theta * (1 + loss) * x) - np.log1p(loss)

    loss = loss[:, None]
    above = 2 * np.minimum(2 * np.log1p(loss) / rest, 1 / x)
    theta = elementwise.find_root(excess, (0.0, above), args=(x, rest, loss), tolerances={"xrtol": 1e-14}).x
    return theta @ (spacing * np.pi * np.cosh(t) * x * rest)  # type: ignore[no-any-return]
