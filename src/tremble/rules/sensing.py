"""From a game's payoff to what a player measures: noise, then rescaling, then clipping."""

import math
import reprlib
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from tremble.errors import PayoffRangeError, TrembleError, finite_array
from tremble.rules.intervals import ANY, Interval
from tremble.rules.shapes import Floats

Rescale = bool | tuple[float, float]
#: How far inside an open end of a rule's range rescaled and clipped payoffs stay, on a scale of 0 to 1.
_MARGIN = 0.01
_OFFER_RESCALE = (
    "Pass rescale=True (--rescale) to map them onto [0, 1]. The result records the map, and reports in the "
    "game's own units."
)


@dataclass(frozen=True)
class Sensor:
    """Maps x to ``(x - origin) / width * span + bottom``, then clips it to ``least`` and ``most``."""

    origin: float = 0.0
    width: float = 1.0
    span: float = 1.0
    bottom: float = 0.0
    least: float = -math.inf
    most: float = math.inf

    def scaled(self, payoff: Any) -> Any:
        return (payoff - self.origin) / self.width * self.span + self.bottom

    @property
    def parameters(self) -> dict[str, float]:
        return asdict(self)

    def text(self) -> str:
        """What is done to payoffs, in words, or nothing."""
        parts = []
        if (self.origin, self.width, self.span, self.bottom) != (0, 1, 1, 0):
            source, target = (self.origin, self.origin + self.width), (self.bottom, self.bottom + self.span)
            parts.append("rescaled from [{:g}, {:g}] to [{:g}, {:g}]".format(*source, *target))
        if math.isfinite(self.least) or math.isfinite(self.most):
            parts.append(f"clipped to [{self.least:g}, {self.most:g}]")
        return ", then ".join(parts)


def checked_rescale(rescale: Any) -> Rescale:
    if isinstance(rescale, bool | np.bool_):
        return bool(rescale)
    ends = finite_array("rescale", rescale)
    if ends.shape != (2,) or ends[0] >= ends[1]:
        raise TrembleError(f"rescale must be true, false or (lowest, highest), not {reprlib.repr(rescale)}.")
    return float(ends[0]), float(ends[1])


def design_sensor(
    rule: str,
    limits: tuple[Interval, str],
    bounds: tuple[Floats, Floats],
    noise_reach: Floats,
    rescale: Rescale,
    clip: bool,
) -> Sensor:
    """The sensor for one rule's players, or an error if they could measure a payoff that it cannot take.

    ``bounds`` and ``noise_reach`` have an entry for each of those players.
    """
    allowed, reason = limits
    needs = f"{rule} needs payoffs {allowed}" + (f" ({reason})" if reason else "")
    low, high = bounds
    inner = _inside(allowed)
    sensor = Sensor()
    if rescale:
        origin, top = (float(low.min()), float(high.max())) if rescale is True else rescale
        if not math.isfinite(top - origin):
            raise TrembleError(
                "The game's payoff range is unknown. Give it a payoff_range, or rescale=(low, high)."
            )
        bottom, ceiling = max(inner.low, 0.0), min(inner.high, 1.0)
        # A game with one payoff lands in the middle.
        origin, width = (origin, top - origin) if top > origin else (origin - 0.5, 1.0)
        sensor = Sensor(origin, width, ceiling - bottom, bottom)
    if allowed == ANY:
        return sensor

    def fits(least: Floats, most: Floats) -> bool:
        ends = np.clip(sensor.scaled(np.array([least.min(), most.max()])), -1e308, 1e308)
        return bool(allowed.holds(ends).all())

    known = np.isfinite([low, high]).all()
    # Clipping is for noise. It would silently change a game whose own payoffs are out of range.
    if known and not fits(low, high) and not (clip and isinstance(rescale, tuple)):
        remedy = "Give rescale a range that covers them." if rescale else _OFFER_RESCALE
        raise PayoffRangeError(f"{needs}, but this game's run from {low.min():g} to {high.max():g}. {remedy}")
    if clip:
        # A closed end that rescaling reaches must not count as clipped, nor a payoff of the game itself.
        least, most = inner.low, inner.high
        if known and fits(low, high):
            least, most = min(least, sensor.scaled(low.min())), max(most, sensor.scaled(high.max()))
        return replace(sensor, least=float(least), most=float(most))
    if not known:
        raise PayoffRangeError(
            f"{needs}, but this game's range is unknown. Give it a payoff_range, or use clip=True."
        )
    if not fits(low - noise_reach, high + noise_reach):
        raise PayoffRangeError(
            f"{needs}, and the noise can take them outside that. Pass clip=True (--clip) to clip what "
            "players measure; the result reports the share clipped."
        )
    return sensor


def _inside(allowed: Interval) -> Interval:
    """The closed interval just inside ``allowed``."""
    margin = _MARGIN * min(1.0, allowed.high - allowed.low)
    return Interval(allowed.low + margin * allowed.open_low, allowed.high - margin * allowed.open_high)
