"""The public `stability`."""

from tremble.exact.answers import Stability
from tremble.exact.automaton import automaton_stability
from tremble.exact.model import Model
from tremble.exact.process import Process
from tremble.exact.sizes import require_limit
from tremble.exact.vanishing import Limit
from tremble.games import Game
from tremble.rules import PerturbedAutomaton
from tremble.rules.groups import Rules, as_groups
from tremble.rules.sensing import Rescale


def is_automaton(game: Game, rule: Rules) -> bool:
    """Whether every player is a perturbed automaton, which has an analysis of its own."""
    return isinstance(game, Game) and all(
        g.rule.plays_as(PerturbedAutomaton) for g in as_groups(rule, game.players)
    )


def stability(game: Game, rule: Rules, *, rescale: Rescale = False) -> Stability:
    """The stochastically stable outcomes of a finite rule, or of the perturbed automaton.

    The rule's vanishing parameter is sent to zero. Its value matters only through the ratios between
    players, or for a schedule, the ratios that it tends to.
    """
    if is_automaton(game, rule):
        return automaton_stability(game, rule, rescale)
    model = Model(game, rule, rescale)
    # Both refuse what they can before the chain is built.
    model.path()
    require_limit(model)
    return Limit(Process(model)).answer()
