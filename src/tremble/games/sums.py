"""Sums of payoffs that depend neither on the order of their terms nor on the unit.

Terms are counted in a common unit where they have one, so that 0.1 + 0.2 ties with 0.3 as 1 + 2 does with 3.
Each sum also carries what rounding has dropped, so it is rounded once, at the end, whatever its terms are.
"""

from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from tremble.arrays import Floats, Ints

#: A number this near a whole one, as a share of its size, is that number after a few roundings.
ROUNDING = 2.0**-50
#: Any numbers fit a unit that is fine enough. This one gives the smallest of them nine digits.
_FINEST = 2**32
#: A unit this much finer than the smallest number may only approximate the true one, such as π.
_DOUBTFUL = 2**20


class Unit(NamedTuple):
    """n of it are ``n * size / parts``. Dividing last makes three tenths the float that 0.3 is."""

    size: float = 1.0
    parts: float = 1.0


ONE = Unit()


def counted(values: Any, unit: Unit) -> Any:
    """How many of ``unit`` each value is."""
    count = values * unit.parts / unit.size
    whole = np.rint(count)
    with np.errstate(invalid="ignore"):
        return np.where(abs(count - whole) <= ROUNDING * abs(count), whole, count)


def count_of(value: float, unit: Unit) -> float:
    """`counted`, for one number in compiled code."""
    count = value * unit.parts / unit.size
    nearest = float(round(count)) if abs(count) < 2**52 else count
    return nearest if abs(count - nearest) <= ROUNDING * abs(count) else count


def common_unit(values: ArrayLike) -> Unit | None:
    """A unit of which all the values are whole multiples, up to rounding, if there is one."""
    sizes = np.abs(np.ravel(values))
    sizes = sizes[(sizes > 0) & (sizes < np.inf)]
    # Past the integers that people type, a float is whole only because it is large.
    if not sizes.size or (sizes.min() < 2**64 and not (sizes % 1).any()):
        return ONE
    smallest = float(sizes.min())
    # Larger values are whole in any unit, and could only overflow.
    if sizes.max() > 1e100 * smallest:
        return None
    # Fractions of 1 come first, so that decimals keep their own floats.
    doubtful = None
    for size in (1.0, smallest):
        most = min(_FINEST * size / smallest, 2**53)
        if parts := _common_denominator(sizes / size, most):
            is_decimal = size == 1 and 10**22 % parts == 0
            if is_decimal or parts * smallest / size < _DOUBTFUL:
                return Unit(size, float(parts))
            doubtful = doubtful or Unit(size, float(parts))
    return doubtful


def _common_denominator(values: Floats, most: float) -> int | None:
    parts = 1
    while parts <= most:
        scaled = values * parts
        uneven = scaled[abs(scaled - np.rint(scaled)) > ROUNDING * scaled]
        if not uneven.size:
            return parts
        parts *= _denominator(float(uneven.min()))
    return None


def _denominator(value: float) -> int:
    """The first denominator above 1 at which the continued fraction of ``value`` is within rounding of it."""
    exact = Fraction(value)
    rest, before, denominator = exact % 1, 0, 1
    while True:
        quotient, rest = divmod(1 / rest, 1)
        before, denominator = denominator, quotient * denominator + before
        scaled = exact * denominator
        if denominator > 1 and abs(scaled - round(scaled)) <= Fraction(ROUNDING) * scaled:
            return int(denominator)


class Terms(NamedTuple):
    """``constant + factor * value + ...``, counted in ``unit``."""

    constants: Floats
    factors: Floats
    unit: Unit
    #: What the values are counted in.
    value_unit: Unit


def in_common_unit(constants: Floats, factors: Floats, values: ArrayLike) -> Terms:
    """The terms of sums of a constant and some products of a factor and a value, whole where they can be."""
    factor_unit, value_unit = common_unit(factors) or ONE, common_unit(values) or ONE
    product = factor_unit.size * value_unit.size / (factor_unit.parts * value_unit.parts)
    unit = common_unit(np.append(constants, product)) if product else None
    if unit is None:
        # The products still tie with each other, if not with the constants.
        if (factor_unit, value_unit) == (ONE, ONE) or not 1e-100 < product < 1e100:
            return Terms(np.array(constants), np.array(factors), ONE, ONE)
        unit = Unit(product)
    whole_factors = counted(factors, factor_unit) * counted(product, unit)
    return Terms(counted(constants, unit), whole_factors, unit, value_unit)


def stay_whole(constants: Floats, factors: Floats, values: Floats, most_terms: int) -> bool:
    """Whether float64 holds every sum of a constant and this many products exactly."""
    constant, factor, value = (abs(each).max(initial=0) for each in (constants, factors, values))
    small = constant + most_terms * factor * value < 2**53
    return bool(small) and not any((each % 1).any() for each in (constants, factors, values))


def times(a: float, b: float) -> float:
    """A product that is rounded by itself. A GPU would otherwise fuse it with the sum that follows."""
    return a * b


def added(total: float, dropped: float, term: float, whole: bool) -> tuple[float, float]:
    """A running sum, and all that rounding has dropped from it, after one more term (Knuth's two-sum).

    Sums that are known to be ``whole`` drop nothing.
    """
    after = total + term
    if whole:
        return after, dropped
    taken = after - total
    return after, dropped + ((total - (after - taken)) + (term - taken))


def between(start: float, end: float, done: float, takes: float, unit: Unit) -> float:
    """The point ``done / takes`` of the way from ``start`` to ``end``, with one division."""
    first = count_of(start, unit)
    last = count_of(end, unit)
    count = (first * (takes - done) + last * done) / takes
    # Numbers that are not whole can round to just outside the two. A NaN fails both tests, and stays.
    if count < min(first, last):
        count = min(first, last)
    elif count > max(first, last):
        count = max(first, last)
    return amount(count, unit)  # type: ignore[no-any-return]


def counted_sum(values: Floats, unit: Unit) -> Floats:
    """Sums along the last axis, counted in ``unit``. The order of the values does not matter."""
    return np.asarray(np.sort(counted(values, unit), axis=-1).sum(axis=-1))


def amount(count: Any, unit: Unit) -> Any:
    """What ``count`` of ``unit`` is."""
    return count * unit.size if unit.parts == 1 else count * unit.size / unit.parts


def leading_digits(terms: Floats, largest_sum: ArrayLike) -> Floats:
    """The terms, rounded so coarsely that their sums and whole multiples up to this size are exact."""
    ceiling = np.ldexp(2.0, np.frexp(largest_sum)[1])
    return np.asarray((terms + ceiling) - ceiling)


def sums(constants: Floats, terms: Floats, owners: Ints) -> Floats:
    """Each constant, plus the terms that it owns, rounded once. It gives what `added` does, for arrays."""
    terms, owners = np.append(constants, terms), np.append(np.arange(len(constants)), owners)
    high = leading_digits(terms, np.bincount(owners, abs(terms))[owners])
    low = np.subtract(terms, high, out=np.zeros(len(terms)), where=np.isfinite(terms))
    return np.add(np.bincount(owners, high), np.bincount(owners, low), dtype=np.float64)
