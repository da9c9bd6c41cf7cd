"""The first few terms of a quantity as ε vanishes: c₁·ε^r₁ + c₂·ε^r₂ + ..."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass

from tremble.model.symbols import OpaqueUseError

#: Terms past the first matter only when a rule's own subtraction cancels the earlier ones.
_KEPT = 4
#: Powers that differ by less than this share of their size are one power.
_SAME = 1e-12


class Series:
    def __init__(self, terms: Iterable[tuple[float, float]]) -> None:
        merged: list[list[float]] = []
        for power, coefficient in sorted(terms):
            if merged and power - merged[-1][0] <= _SAME * abs(power):
                merged[-1][1:] = merged[-1][1] + coefficient, max(merged[-1][2], abs(coefficient))
            else:
                merged.append([power, coefficient, abs(coefficient)])
        #: (power, coefficient), lowest power first. None are left if the quantity is zero.
        self.terms = [(power, total) for power, total, size in merged if abs(total) > 1e-14 * size][:_KEPT]

    @classmethod
    def constant(cls, value: float) -> Series:
        return cls([(0.0, value)])

    @property
    def number(self) -> float:
        """The value of a series that does not depend on ε."""
        if any(power for power, _ in self.terms):
            raise OpaqueUseError
        return sum(coefficient for _, coefficient in self.terms)

    def __add__(self, other: Series) -> Series:
        return Series(self.terms + other.terms) if isinstance(other, Series) else NotImplemented

    def __sub__(self, other: Series) -> Series:
        return self + other * Series.constant(-1.0)

    def __mul__(self, other: Series) -> Series:
        if not isinstance(other, Series):
            return NotImplemented
        return Series((p + q, c * d) for p, c in self.terms for q, d in other.terms)

    def __truediv__(self, other: Series) -> Series:
        return self * other ** Series.constant(-1.0) if isinstance(other, Series) else NotImplemented

    def __pow__(self, exponent: Series) -> Series:
        if not self.terms:
            return self
        k, (power, coefficient) = exponent.number, self.terms[0]
        rest = [(p - power, c / coefficient) for p, c in self.terms[1:]]
        # The binomial series of (1 + rest) ** k, to second order.
        square = [(p + q, k * (k - 1) / 2 * c * d) for p, c in rest for q, d in rest]
        expanded = [(0.0, 1.0), *((p, k * c) for p, c in rest), *square]
        return Series((power * k + p, coefficient**k * c) for p, c in expanded)

    def clip(self, low: Series, high: Series) -> Series:
        """As it is for all small enough ε."""
        if (self - low).is_negative:
            return low
        return high if (high - self).is_negative else self

    @property
    def is_negative(self) -> bool:
        return bool(self.terms) and self.terms[0][1] < 0

    def exp(self) -> Series:
        if self.terms and self.terms[0][0] < 0:
            raise OpaqueUseError
        fixed = sum(c for p, c in self.terms if p == 0)
        small = Series((p, c) for p, c in self.terms if p > 0)
        return Series.constant(math.exp(fixed)) * (
            Series.constant(1.0) + small + small * small * Series.constant(0.5)
        )


@dataclass(frozen=True)
class Thermal:
    """``scale * T ** degree``, where the temperature T = 1 / ln(1/ε) vanishes with ε."""

    scale: float
    degree: int = 1

    def __mul__(self, other: Series) -> Thermal:
        return Thermal(self.scale * other.number, self.degree)

    __rmul__ = __mul__

    def __truediv__(self, other: Series) -> Thermal:
        return Thermal(self.scale / other.number, self.degree)

    def __rtruediv__(self, other: Series) -> Thermal:
        return Thermal(other.number / self.scale, -self.degree)

    def clip(self, low: Series, high: Series) -> Thermal:
        if self.scale <= 0 or self.degree < 0:
            raise OpaqueUseError
        return self

    def exp(self) -> Series:
        if self.degree != -1:
            raise OpaqueUseError
        return Series([(-self.scale + 0.0, 1.0)])
