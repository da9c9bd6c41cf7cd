"""The shapes that exact answers take."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import xarray as xr

from tremble.arrays import Floats
from tremble.display import cut_short
from tremble.games import Game
from tremble.games.base import Profile

#: The ``method`` of an answer that involves no limit.
EXACT = "exact, up to rounding"
#: A smaller share is left out of a description in words.
_VISIBLE = 5e-7
_MOST_SHARES = 8


def over_profiles(game: Game, values: Any, name: str, method: str) -> xr.DataArray:
    """A value for each profile, with a dimension per player, that says how it was obtained."""
    return xr.DataArray(np.reshape(values, game.actions), game.axes(), name=name, attrs={"method": method})


def profiles_at(game: Game, indices: Any) -> list[Profile]:
    """Profiles from their row-major indices."""
    return [tuple(row) for row in np.column_stack(np.unravel_index(indices, game.actions)).tolist()]


def profiles_text(game: Game, profiles: Sequence[Profile]) -> str:
    return cut_short(profiles, game.profile_text)


def expected_payoffs(payoffs: Floats, strategies: Sequence[Floats]) -> Floats:
    for mix in strategies:
        payoffs = np.tensordot(mix, payoffs, 1)
    return payoffs


def shares_text(names: Sequence[str], shares: Iterable[float]) -> str:
    shown = [(name, share) for name, share in zip(names, shares, strict=True) if share > _VISIBLE]
    if len(shown) == 1:
        return shown[0][0]
    if len(shown) > _MOST_SHARES:
        shown.sort(key=lambda each: -each[1])
    return cut_short([f"{name}: {share:.4g}" for name, share in shown], most=_MOST_SHARES)


@dataclass(frozen=True)
class RecurrentClass:
    """States in which play stays for ever when there is no noise."""

    label: str
    #: The profiles that it plays, or on a chain of counts, those counts.
    profiles: list[Profile]
    #: The resistance of the cheapest tree into it. Its long-run share falls as ε^(potential − the lowest).
    potential: float
    #: Its share of the limit.
    weight: float


@dataclass(frozen=True)
class Step:
    """One edge of a tree, between positions in the list of classes."""

    source: int
    target: int
    resistance: float
    #: The profiles played on one cheapest way, ending with one of the target's.
    route: list[Profile] = field(default_factory=list)


@dataclass(frozen=True)
class Tree:
    """The cheapest way to lead every other class to ``root``."""

    root: int
    steps: list[Step]

    @property
    def resistance(self) -> float:
        return sum(step.resistance for step in self.steps)
