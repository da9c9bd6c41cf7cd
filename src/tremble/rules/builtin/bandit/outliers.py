"""How far a payoff can plausibly lie from the rest, judged with no range or unit given.

``reach`` is the furthest that recent payoffs lay from their ``level``. It at most doubles in a step, so one
wild payoff cannot stretch it far, while a lasting change soon does. A rule that uses this also keeps
``level``, ``spread`` and the number ``measured``.
"""

import math

from tremble.rules.primitives import Player

#: ``last`` is the payoff before, and ``gaps`` counts the first payoffs that differed from it.
STATE: dict[str, type] = {"reach": float, "gaps": int, "last": float}
#: One wild payoff makes at most two wide gaps, so the narrowest of three is a fair first reach.
FIRST_GAPS = 3
#: In reaches: how far off a payoff is wild, and what first spread shows that one was.
_FENCE, _STRETCHED = 4.0, 10.0
#: The share of the reach that is left after a step. Rare events come back before it has shrunk by much.
_KEPT = 0.999


def finds_early_outlier(me: Player, payoff: float) -> bool:
    """Look for a first reach. True if that shows an earlier payoff to be wild: the level then restarts."""
    gap = abs(payoff - me.last) if me.measured > 0 else 0.0
    me.last = payoff
    if me.gaps == FIRST_GAPS:
        return False
    if gap > 0:
        me.reach = min(me.reach, gap) if me.gaps > 0 else gap
        me.gaps += 1
    if me.gaps < FIRST_GAPS:
        return False
    # One that is near the payoff before is not the odd one out, as when a sensor first comes to life.
    is_wild_itself = min(abs(payoff - me.level), gap) > _FENCE * me.spread
    if is_wild_itself or me.spread <= _STRETCHED * me.reach:
        me.reach = max(me.reach, me.spread)
        return False
    me.level = payoff
    me.spread = 0.0
    me.measured = 0.0
    return True


def fence(me: Player) -> float:
    """A payoff that is further than this from what was expected is wild."""
    return float(_FENCE * me.reach) if me.gaps == FIRST_GAPS else math.inf


def tamed(me: Player, payoff: float) -> float:
    """The payoff, or the nearest to it that is within the fence about the level. The reach follows it."""
    within = min(max(payoff, me.level - fence(me)), me.level + fence(me))
    if me.gaps == FIRST_GAPS:
        me.reach = max(_KEPT * me.reach, min(abs(payoff - me.level), 2 * me.reach))
    return float(within)
