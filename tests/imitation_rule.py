"""An imitation rule, in one file."""

from tremble.rules import POSITIVE, UNIT, Parameter, Peer, Rule, Traits, flip, flip_logit, pick


class Imitation(Rule):
    """Copy another player, the more likely the more it earned, or now and then try any action."""

    name = "imitation"
    parameters = {"exploration": Parameter(0.1, UNIT), "temperature": Parameter(1.0, POSITIVE)}
    state = {"current": int}
    traits = Traits(finite=True, vanishing=("exploration",), observes=(Peer(),))

    @staticmethod
    def start(me):
        me.current = pick(me, me.actions)

    @staticmethod
    def act(me):
        return me.current

    @staticmethod
    def learn(me, action, payoff):
        me.current = action
        if me.revising and flip(me, me.exploration):
            me.current = pick(me, me.actions)
        elif me.revising and flip_logit(me, me.peer_payoff - payoff, me.temperature):
            me.current = me.peer_action
