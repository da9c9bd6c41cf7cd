"""The shapes that exact answers take."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from itertools import groupby
from typing import Any, ClassVar

import numpy as np
import xarray as xr

from tremble.games import Game
from tremble.games.base import Profile

#: The ``method`` of an answer that involves no limit.
EXACT = "exact, up to rounding"
#: The way out of a refusal.
SIMULATE_INSTEAD = "Simulate it instead (tremble simulate)."


def over_profiles(game: Game, values: Any, name: str, method: str) -> xr.DataArray:
    """A value for each profile, with a dimension per player, that says how it was obtained."""
    return xr.DataArray(np.reshape(values, game.actions), game.axes(), name=name, attrs={"method": method})


def profiles_at(game: Game, indices: Any) -> list[Profile]:
    """Profiles from their row-major indices."""
    return [tuple(row) for row in np.column_stack(np.unravel_index(indices, game.actions)).tolist()]


def profiles_text(game: Game, profiles: Sequence[Profile], most: int = 8) -> str:
    """A list of profiles in words, cut short after ``most``."""
    more = f" and {len(profiles) - most:,} more" if len(profiles) > most else ""
    return ", ".join(map(game.profile_text, profiles[:most])) + more or "none"


@dataclass(frozen=True)
class RecurrentClass:
    """States in which play stays for ever when there is no noise."""

    label: str
    #: The profiles that it plays.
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


@dataclass(frozen=True)
class Stability:
    """Where a rule settles as its noise ε vanishes."""

    game: Game
    #: The profiles that keep a share of the time, sorted.
    stable: list[Profile]
    #: The long-run share of each profile in the limit.
    limit: xr.DataArray
    #: For each profile, the least potential of a class that plays it, or inf if none does.
    potential: xr.DataArray
    #: Where play can end without noise.
    classes: list[RecurrentClass]
    #: A cheapest tree into the stable class with the most weight.
    tree: Tree
    #: What ε is, how the answer was obtained, and how ties were judged.
    method: str
    #: Rescaling, and anything else that qualifies the answer.
    notes: list[str]

    #: Completes "Share ...", for ``limit``.
    limit_words: ClassVar[str] = "as noise vanishes"

    def remarks(self) -> list[str]:
        """What a rule's own analysis adds to the verdict."""
        return []

    def other_potentials(self) -> dict[str, xr.DataArray]:
        """Potentials to show beside its own, by heading."""
        return {}

    def describe(self) -> dict[str, Any]:
        """Plain data."""
        data = {"stable": self.stable, "limit": self.limit.values.tolist(), "method": self.method}
        return data | {"classes": [asdict(each) for each in self.classes], "tree": asdict(self.tree)}

    def explain(self) -> list[str]:
        """The tree in sentences."""
        labels = [each.label for each in self.classes]
        root = labels[self.tree.root]
        if not self.tree.steps:
            return [f"Without noise, play always ends up in the one recurrent class: {root}."]
        lines = [
            f"The cheapest way to lead every other class to {root} has resistance {self.tree.resistance:.6g}:"
        ]
        for step in self.tree.steps:
            runs = [
                (self.game.profile_text(profile), len(list(same))) for profile, same in groupby(step.route)
            ]
            route = ", then ".join(
                name + {1: "", 2: " twice"}.get(count, f" {count} times") for name, count in runs
            )
            way = f", by playing {route}" if len(step.route) > 1 else ""
            lines.append(f"{labels[step.source]} → {labels[step.target]} costs {step.resistance:.6g}{way}.")
        return lines

    def __repr__(self) -> str:
        shown = [f"{self.game.profile_text(each)}: {float(self.limit[each]):.6g}" for each in self.stable[:8]]
        return (
            f"<Stability on {self.game.name!r}: {', '.join(shown)}{', ...' if len(self.stable) > 8 else ''}>"
        )
