"""The primitives as event skipping needs them: likeliest choices, and a first departure on demand.

Each choice has a likeliest outcome. While ``me._target`` is at least 0, a player takes that one, and
``me._chance`` grows to the probability that it would have departed from it by now. At the choice where that
passes the target, it draws among the other outcomes, and from then on it draws freely. So a target of inf
measures the likeliest path, and a uniform target below that path's chance samples everything else.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

from tremble.compiler import elementary
from tremble.compiler.generated import generated
from tremble.engine import streams
from tremble.model.player import Field
from tremble.rules import primitives
from tremble.rules.primitives import Player

FREE = -1.0


def _departs(me: Player, chance: float) -> bool:
    me._chance += chance * (1.0 - me._chance)
    departs = me._chance > me._target
    me._target = FREE if departs else me._target
    return bool(departs)


def _flip(me: Player, probability: float) -> bool:
    if me._target < 0:
        return streams.flip(me, probability)
    return (probability > 0.5) != _departs(me, streams.positive_part(min(probability, 1.0 - probability)))


def _flip_logit(me: Player, gain: float, temperature: float) -> bool:
    odds = elementary.exp(-abs(gain) * streams.coldness_of(temperature))
    return _flip(me, odds / (1.0 + odds)) != (gain > 0)


def _pick(me: Player, count: int) -> int:
    count = max(count, 1)
    skipped: bool = me._target >= 0
    if skipped and not _departs(me, 1.0 - 1.0 / count):
        return 0
    return skipped + streams.pick(me, count - skipped)


def _weight(values: Any, k: int, best: int, coldness: float) -> float:
    """Of action k, relative to the best. ``coldness`` is negative for plain weights."""
    if coldness < 0:
        return streams.positive_part(values[k] / values[best])
    return elementary.exp((values[k] - values[best]) * coldness)


def _pick_among(me: Player, values: Any, coldness: float) -> int:
    best, others = 0, 0.0
    for k in range(1, me.actions):
        best = k if values[k] > values[best] or math.isnan(values[best]) else best
    if coldness < 0 and not values[best] > primitives.LEAST_TOTAL_WEIGHT:
        return _pick(me, me.actions)
    for k in range(me.actions):
        others += _weight(values, k, best, coldness) if k != best else 0.0
    if not _departs(me, others / (1.0 + others)):
        return best
    left, chosen = streams.uniform(me) * others, best
    for k in range(me.actions):
        weight = _weight(values, k, best, coldness) if k != best else 0.0
        chosen = k if left >= 0 and weight > 0 else chosen
        left -= weight
    return chosen


def _pick_weighted(me: Player, weights: Any) -> int:
    return streams.pick_weighted(me, weights) if me._target < 0 else _pick_among(me, weights, -1.0)


def _pick_logit(me: Player, values: Any, temperature: float) -> int:
    if me._target < 0:
        return streams.pick_logit(me, values, temperature)
    return _pick_among(me, values, streams.coldness_of(temperature))


REPLAYERS: dict[Callable[..., Any], Callable[..., Any]] = streams.SAMPLERS | {
    primitives.flip: _flip,
    primitives.flip_logit: _flip_logit,
    primitives.pick: _pick,
    primitives.pick_weighted: _pick_weighted,
    primitives.pick_logit: _pick_logit,
}


def _replayed(
    phase: str,
    arguments: str,
    function: Callable[..., Any],
    before: Sequence[str] = (),
    after: Sequence[str] = (),
) -> Callable[..., Any]:
    """``function`` under its phase's own target, with some lines before and after it."""
    lines = [
        f"me._target, me._chance = me._{phase}_target, 0.0",
        f"result = function({arguments})",
        f"me._{phase}_chance = me._chance",
    ]
    return generated(f"{phase}({arguments})", [*before, *lines, *after, "return result"], function=function)


@functools.cache
def replayed_sense(sense: Callable[..., Any]) -> Callable[..., Any]:
    return _replayed("sense", "me, action, payoff", sense)


@functools.cache
def replayed_rule(
    act: Callable[..., Any], learn: Callable[..., Any], state: tuple[Field, ...]
) -> tuple[Callable[..., Any], Callable[..., Any]]:
    """``act`` and ``learn`` that can undo the step before, and that say whether the state changed.

    The state before the step is in ``_old_*``.
    """
    rewind, compare = [], ["me._changed = False"]
    for field in state:
        each, at = ("", "") if field.length is None else (f"for k in range({field.length}): ", "[k]")
        new, old = f"me.{field.name}{at}", f"me._old_{field.name}{at}"
        rewind.append(f"{each}{new} = {old} = {old} if me._undo else {new}")
        compare.append(f"{each}me._changed |= {new} != {old}")
    return (
        _replayed("act", "me", act, before=rewind),
        _replayed("learn", "me, action, payoff", learn, after=compare),
    )
