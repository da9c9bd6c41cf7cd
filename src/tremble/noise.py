"""Measurement noise, added to the payoff that a player sees. Results are judged on noise-free payoffs."""

import math
import reprlib
from collections.abc import Mapping
from typing import Any, ClassVar

from tremble.errors import TrembleError, unknown_name
from tremble.games.frozen import Frozen
from tremble.limits import LARGEST_PAYOFF
from tremble.rules.intervals import NON_NEGATIVE, Interval
from tremble.rules.primitives import Player, normal, uniform
from tremble.rules.schedules.parsing import as_schedule


class Noise(Frozen):
    """Independent for each player and step. ``size`` is a number, a schedule, or one per player."""

    kind: ClassVar[str]
    #: How many sizes from zero a draw can be.
    reach: ClassVar[float]

    def __init__(self, size: Any) -> None:
        self.size = as_schedule("The noise size", size)
        if self.size.constant:
            self.size.require(NON_NEGATIVE, "The noise size", steps=1)
            self.size.require(Interval(high=LARGEST_PAYOFF), "The noise size", steps=1)

    @staticmethod
    def draw(me: Player) -> float:
        """Noise of size 1."""
        raise NotImplementedError

    def describe(self) -> dict[str, Any]:
        return {"kind": self.kind, "size": self.size.describe()}

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Noise) and (self.kind, self.size) == (other.kind, other.size)

    def __hash__(self) -> int:
        return hash((self.kind, self.size))

    def __repr__(self) -> str:
        return f"{self.kind}:{self.size}"


class Uniform(Noise):
    """Uniform between −size and +size."""

    kind, reach = "uniform", 1.0

    @staticmethod
    def draw(me: Player) -> float:
        return 2.0 * uniform(me) - 1.0


class Gaussian(Noise):
    """Normal, with standard deviation ``size``."""

    kind, reach = "gaussian", math.inf
    draw = staticmethod(normal)


KINDS = {noise.kind: noise for noise in (Uniform, Gaussian)}


def as_noise(given: Noise | str | None, plugins: Mapping[str, Any] | None = None) -> Noise | None:
    """Noise from itself, or from text such as ``uniform:10*ln(t)``, ``gaussian:0.1`` or ``none``."""
    if given is None or isinstance(given, Noise):
        return given
    if given == "none":
        return None
    if not isinstance(given, str) or ":" not in given:
        raise TrembleError(f"Write noise as uniform:SIZE or gaussian:SIZE, not {reprlib.repr(given)}.")
    kind, _, size = given.partition(":")
    return build_noise(kind.strip().lower(), size, plugins)


def build_noise(kind: str, size: Any, plugins: Mapping[str, Any] | None = None) -> Noise:
    """Noise of a named kind. A formula for its size may call ``plugins``."""
    if kind not in KINDS:
        raise unknown_name("kind of noise", kind, KINDS)
    return KINDS[kind](as_schedule("The noise size", size, plugins))
