"""The shapes that exact answers take."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import xarray as xr

from tremble.games import Game
from tremble.games.base import Profile

#: The ``method`` of an answer that involves no limit.
EXACT = "exact, up to rounding"
#: The way out of a refusal.
SIMULATE_INSTEAD = "Simulate it instead: give simulate the same game, rule and settings."


def over_profiles(game: Game, values: Any, name: str, method: str) -> xr.DataArray:
    """A value for each profile, with a dimension per player, that says how it was obtained."""
    return xr.DataArray(np.reshape(values, game.actions), game.axes(), name=name, attrs={"method": method})


def profiles_at(game: Game, indices: Any) -> list[Profile]:
    """Profiles from their row-major indices."""
    return [tuple(row) for row in np.column_stack(np.unravel_index(indices, game.actions)).tolist()]


def cut_short(items: Sequence[Any], name: Callable[[Any], str] = str, most: int = 8) -> str:
    """The first ``most`` in words, and how many more there are."""
    more = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(map(name, items[:most])) + more or "none"


def profiles_text(game: Game, profiles: Sequence[Profile]) -> str:
    return cut_short(profiles, game.profile_text)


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
