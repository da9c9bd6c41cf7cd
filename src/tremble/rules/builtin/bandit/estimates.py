"""Each action's mean payoff, how far to trust it, and a watch for change.

Every size here is a mean absolute deviation of the player's own payoffs. So no unit or offset matters. A wild
payoff is believed only if its action, which is played again at once, brings another like it.
"""

import math

from tremble.rules.builtin.bandit import outliers
from tremble.rules.contract import Parameter, Vector
from tremble.rules.intervals import BELOW_ONE, POSITIVE
from tremble.rules.primitives import Player, pick_best

PARAMETERS = {
    "forgetting": Parameter(0.001, BELOW_ONE, "share of the evidence lost each step", search=(1e-5, 0.05)),
    "patience": Parameter(10, POSITIVE, "surprise that is taken for a change", search=(3, 100)),
}
STATE: dict[str, type | Vector] = {
    "means": Vector(),
    "counts": Vector(),
    "scores": Vector(),
    "measured": float,
    # The recent mean of all payoffs, and their deviation from it.
    "level": float,
    "spread": float,
    # The recent deviation of payoffs from their own action's mean.
    "noise": float,
    "rise": float,
    "fall": float,
    # One more than the action whose last payoff was wild, or 0.
    "doubted": int,
    # One more than the action whose mean fell to a repeated reading, or 0, and the payoffs believed since.
    "fallen": int,
    "since_fall": int,
    **outliers.STATE,
}
#: The steps that ``spread`` and ``noise`` look back over.
_SPREAD_MEMORY, _NOISE_MEMORY = 100.0, 20.0
#: In units of ``noise``: how much of a surprise is put down to chance, and the most that one can count for.
_SLACK, _LARGEST = 1.5, 5.0
#: An action with less evidence than this is tried again, even if no payoff has hinted at a change.
_LEAST_COUNT = 0.25
#: A payoff confirms a doubted one if it is within this many times that one's distance from the mean.
_AGREEMENT = 2.0
#: In reaches: a mean that drops by more than this at one step has fallen.
_STEEP = 0.9
#: In payoffs since a fall. Its action is tried again at each power of two from the first to the last.
_FIRST_RECHECK, _LAST_RECHECK = 8, 1024
#: A fall that comes so soon after another is taken for the same fault, which met the better action first.
_ONE_FAULT = 32


def score(me: Player, k: int, errors: float) -> None:
    """Score action k at its mean plus so many standard errors."""
    bonus = errors * me.spread / math.sqrt(max(me.counts[k], _LEAST_COUNT))
    known = me.means[k] + bonus if me.counts[k] > _LEAST_COUNT else math.inf
    me.scores[k] = -math.inf if me.unavailable[k] else known


def choose(me: Player) -> int:
    """The action with the best score, unless another's payoff is in doubt."""
    # If payoffs have hardly varied yet, only a second try can show that a first was wild.
    unchecked = me.gaps < outliers.FIRST_GAPS and me.measured > me.actions + 1
    again = -1
    for k in range(me.actions):
        # Written without branches, which would keep the loop from being vectorised well.
        before, available = me.scores[k], not me.unavailable[k]
        me.scores[k] = math.inf if available & unchecked & (me.counts[k] <= 1) else before
        again = k if available & (k == me.doubted - 1) else again
    best = pick_best(me, me.scores)
    return best if again < 0 else again


def surest(me: Player) -> int:
    """The action that is best by a cautious estimate, so that one lucky payoff does not decide."""
    for k in range(me.actions):
        score(me, k, -1.0)
        # An untried action comes last, but before one that is unavailable.
        me.scores[k] = -1e308 if me.scores[k] == math.inf else me.scores[k]
    return pick_best(me, me.scores)


def _has_changed(me: Player, gap: float, count: float) -> bool:
    """Page's cumulative sums of surprise, upwards and downwards. A payoff was ``gap`` from its mean."""
    error = gap * math.sqrt(count / (count + 1))
    unit = max(me.noise, abs(error) / _LARGEST)
    surprise = error / unit if unit > 0 else 0.0
    me.rise, me.fall = max(me.rise + surprise - _SLACK, 0.0), max(me.fall - surprise - _SLACK, 0.0)
    me.noise += (abs(error) - me.noise) / min(max(me.measured - me.actions, 1.0), _NOISE_MEMORY)
    return bool(max(me.rise, me.fall) > me.patience)


def update(me: Player, action: int, payoff: float) -> None:
    if action == me.fallen - 1 and me.counts[action] == 0 and payoff == me.means[action]:
        # The recheck found no news, so it must not stretch the scale that other actions are judged by.
        me.counts[action] = 1.0
        return
    last = me.last
    repeats = payoff == last and me.gaps == outliers.FIRST_GAPS
    restarts = outliers.finds_early_outlier(me, payoff)
    fence = outliers.fence(me)
    if restarts:
        me.noise, me.rise, me.fall = 0.0, 0.0, 0.0
        for k in range(me.actions):
            if abs(me.means[k] - payoff) > fence:
                me.counts[k] = 0.0
    expected = me.means[action] if me.counts[action] > 0 else me.level
    wild = abs(payoff - expected) > fence
    confirms = me.doubted == action + 1 and abs(payoff - last) <= _AGREEMENT * abs(last - expected)
    tame = outliers.tamed(me, payoff)
    me.doubted = action + 1 if wild and not confirms else 0
    if me.doubted == 0:
        before = me.means[action] if me.counts[action] > 0 else -math.inf
        _believe(me, action, payoff, tame, wild)
        falls = repeats and before - me.means[action] > _STEEP * me.reach
        if falls and (me.fallen == 0 or me.since_fall > _ONE_FAULT):
            me.fallen = action + 1
            me.since_fall = 0
        elif me.fallen > 0:
            _recheck(me, action)


def _recheck(me: Player, played: int) -> None:
    """The reading may have been a stuck sensor's, or a timeout's. Only another try shows that it is over."""
    me.since_fall += 1
    is_due = me.since_fall >= _FIRST_RECHECK and me.since_fall & (me.since_fall - 1) == 0
    if is_due and me.means[me.fallen - 1] < me.means[played]:
        me.counts[me.fallen - 1] = 0.0
    if me.since_fall == _LAST_RECHECK:
        me.fallen = 0


def _believe(me: Player, action: int, payoff: float, tame: float, wild: bool) -> None:
    """Only the action's own mean takes a wild payoff whole."""
    me.measured += 1
    if me.measured > 1:
        me.spread += (abs(tame - me.level) - me.spread) / min(me.measured - 1, _SPREAD_MEMORY)
    me.level += (tame - me.level) / min(me.measured, _SPREAD_MEMORY)
    count, gap = me.counts[action], payoff - me.means[action]
    changed = count > 0 and (wild or _has_changed(me, gap, count))
    for k in range(me.actions):
        me.counts[k] = (min(me.counts[k], 1.0) if changed else me.counts[k]) * (1 - me.forgetting)
    if changed:
        me.rise, me.fall = 0.0, 0.0
    count = 1.0 if changed else count * (1 - me.forgetting) + 1
    me.counts[action] = count
    me.means[action] = me.means[action] + gap / count if count > 1 else payoff
