"""What is proved of a rule, and the conditions on its parameters."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from tremble.rules.schedules import Schedule, Setting
from tremble.rules.schedules.shapes import LEVEL, Growth


class Case(NamedTuple):
    """One player of a rule, in a game."""

    #: Its parameters, as the rule's functions see them.
    values: Mapping[str, Schedule]
    setting: Setting
    #: Bounds on the payoffs that it sees, after any rescaling.
    lowest: float
    highest: float
    #: Whether clipping narrows those bounds.
    clipped: bool = False

    def fixed(self, name: str) -> float | None:
        """A parameter's value, if that never changes."""
        return self.values[name].table([0]).item() if self.values[name].constant else None

    def growth(self, name: str) -> Growth | None:
        """The order that a parameter tends to, if that is known."""
        trend = self.values[name].trend()
        return trend and trend[1]


@dataclass(frozen=True)
class Condition:
    """``words`` follow "it needs". ``holds`` gives None, or is None, where that cannot be checked."""

    words: str
    holds: Callable[[Case], bool | None] | None = None
    #: It asks that play does not freeze, which `tremble.exact.cooling` can decide where ``holds`` cannot.
    against_freezing: bool = False


@dataclass(frozen=True)
class Theorem:
    """What is proved of a rule, in games with all the properties of `tremble.exact.Structure` named."""

    conclusion: str
    needs: tuple[str, ...] = ()
    #: On the parameters. The default says that they were not listed, and so cannot be checked.
    conditions: tuple[Condition, ...] = (Condition("any conditions on its parameters and start"),)


def positive(name: str) -> Condition:
    """A parameter whose range includes 0 must not be 0."""
    return Condition(f"{name} above 0", lambda case: case.fixed(name) != 0)


def fixed(name: str) -> Condition:
    return Condition(f"a fixed {name}", lambda case: case.values[name].constant)


def slowly_falling(name: str, steepest: Callable[[Setting], float] | None = None) -> Condition:
    """Play must not freeze. ``steepest`` is the power of t down to which that is proved, if any is."""

    def holds(case: Case) -> bool | None:
        growth = case.growth(name)
        if growth is None or growth >= LEVEL:
            return None if growth is None else True
        # Past these, even one player stops trying things. A temperature is the logarithm of a rate.
        if growth < (Growth(logarithmic=-1) if name == "temperature" else Growth(power=-1, logarithmic=-1)):
            return False
        return steepest and growth >= Growth(power=steepest(case.setting) * (1 + 1e-12))

    return Condition(f"{name} that is fixed, or falls slowly enough", holds, against_freezing=True)


POSITIVE_PAYOFFS = Condition("payoffs above 0", lambda case: case.lowest > 0)
#: All players explore together infinitely often, as in Hu et al.'s Assumption 1.
JOINT_EXPLORATION = slowly_falling("exploration", lambda game: -1 / game.players)
