"""What a live agent does around its rule. These functions are compiled with the rule's own.

Each kernel takes the agent, and the action that it was last asked for.
"""

import functools
import math
from collections.abc import Mapping

from tremble.model.backing_off import is_waiting
from tremble.model.player import PlayerSpec
from tremble.rules.contract import Rule
from tremble.rules.layers import Function, Functions, Layer, available, on_clock
from tremble.rules.primitives import Player
from tremble.rules.wrappers.base import unwrapped

#: What is kept of an agent beside its rule's state. Counts that may outgrow 32 bits are floats.
RECORD: Mapping[str, type] = {
    "_step": float,
    # Whether an action awaits its payoff, and which.
    "_pending": bool,
    "_action": int,
    # The action of the step before.
    "_played": int,
    # One more than the chosen start, until that has been measured. Then 0.
    "_start": int,
    # As it was told, or NaN.
    "_last_payoff": float,
    "_clipped": float,
    # One more than the step at which it was frozen, or 0.
    "_frozen_at": float,
}


@functools.cache
def _freezing(start: Function, act: Function, learn: Function, settle: Function, miss: Function) -> Functions:
    def act_unless_frozen(me: Player) -> int:
        me._idle = me._forced > 0
        return int(me._forced - 1 if me._idle else act(me))

    def learn_unless_frozen(me: Player, action: int, payoff: float) -> None:
        if not me._idle:
            learn(me, action, payoff)

    def miss_unless_frozen(me: Player, action: int) -> None:
        if not me._idle:
            miss(me, action)

    return start, act_unless_frozen, learn_unless_frozen, settle, miss_unless_frozen


#: ``_forced`` is one more than a frozen agent's best action. This goes inside any wrappers, so that a frozen
#: agent still keeps their limits and follows their signal.
FREEZING = Layer(_freezing, {"_idle": bool}, turn={"_forced": int})


def starting(spec: PlayerSpec) -> Function:
    start = spec.phases["start"]

    def begin(me: Player, action: int) -> None:
        me._last_payoff = math.nan
        start(me)

    return begin


def asking(spec: PlayerSpec) -> Function:
    act = on_clock("_step", spec.phases["act"])

    def ask(me: Player, action: int) -> int:
        if me._pending:
            return action
        me._pending = True
        if me._start > 0 and not me.unavailable[me._start - 1]:
            return int(me._start - 1)
        me._start = 0
        return int(act(me))

    return ask


def telling(spec: PlayerSpec) -> Function:
    learn, settle, miss = (on_clock("_step", spec.phases[phase]) for phase in ("learn", "settle", "miss"))

    def tell(me: Player, action: int) -> None:
        payoff = me._measured
        if math.isnan(payoff):
            miss(me, action)
            # A start that never answers is given up, as any other action is.
            stays = me._frozen_at > 0 or not is_waiting(me, action)
            me._start = action + 1 if me._start and stays else 0
        elif me._start:
            settle(me, action, payoff)
            me._start = 0
        else:
            learn(me, action, payoff)
        me._step += 1
        me._pending, me._played = False, action

    return tell


def _inside(spec: PlayerSpec, function: Function) -> Function:
    for layer in spec.layers:
        function = layer.inside(function)
    return on_clock("_step", function)


def recommends(rule: Rule) -> bool:
    """Whether the rule itself says which action is best."""
    return unwrapped(rule)[0].recommend is not Rule.recommend


def voting(spec: PlayerSpec) -> Function:
    """One vote for the best action."""
    core = unwrapped(spec.rule)[0]
    choose = _inside(spec, core.recommend if recommends(core) else core.act)

    def vote(me: Player, action: int) -> int:
        return available(me, me._start - 1 if me._start else choose(me))

    return vote


def _look(me: Player) -> int:
    return 0


def showing(spec: PlayerSpec) -> Function:
    """Brings the learner of the present signal into the rule's own fields."""
    look = _inside(spec, _look)

    def show(me: Player, action: int) -> None:
        look(me)

    return show
