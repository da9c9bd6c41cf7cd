"""What games given by a user's code share."""

import reprlib
from functools import cached_property
from typing import Any

import numpy as np

from tremble.arrays import Floats
from tremble.errors import TrembleError, finite_array
from tremble.games.base import Game


class Computed(Game):
    """A game whose payoffs come from a user's code, so that each must be checked as it arrives."""

    divisible = False

    def _declare(self, payoff_range: tuple[float, float] | None) -> None:
        self.declared = None if payoff_range is None else finite_array("payoff_range", payoff_range)
        if self.declared is not None:
            if self.declared.shape != (2,) or self.declared[0] > self.declared[1]:
                raise TrembleError(
                    f"payoff_range must be (least, greatest), not {reprlib.repr(payoff_range)}."
                )
            self._require_moderate(self.declared)

    @cached_property
    def payoff_bounds(self) -> tuple[Floats, Floats]:
        if self.declared is None:
            return super().payoff_bounds
        return np.full(self.players, self.declared[0]), np.full(self.players, self.declared[1])

    @property
    def _allowed(self) -> tuple[float, float]:
        low, high = (-self.largest_payoff, self.largest_payoff) if self.declared is None else self.declared
        return float(low), float(high)

    def _outside_text(self, payoffs: Floats) -> str:
        low, high = self._allowed
        limits = "the limits" if self.declared is None else "its payoff_range"
        return f"payoffs from {payoffs.min():g} to {payoffs.max():g}, outside {limits} of {low:g} to {high:g}"

    def _contents(self) -> dict[str, Any]:
        return super()._contents() | ({} if self.declared is None else {"payoff_range": self.declared})
