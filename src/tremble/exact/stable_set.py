"""The public `stability`."""

from tremble.exact.answers import Stability
from tremble.exact.chain.model import Model
from tremble.exact.chain.process import Process
from tremble.exact.chain.sizes import require_limit
from tremble.exact.rule_analyses import analyses_of
from tremble.exact.small_noise.vanishing import Limit
from tremble.games import Game
from tremble.model.measurement import Rescale
from tremble.rules.groups import Rules


def stability(game: Game, rule: Rules, *, rescale: Rescale = False) -> Stability:
    """The stochastically stable outcomes of a finite rule, or of the perturbed automaton.

    The rule's vanishing parameter is sent to zero. Its value matters only through the ratios between
    players, or for a schedule, the ratios that it tends to.
    """
    if own := analyses_of(game, rule).stability:
        return own(game, rule, rescale)
    model = Model(game, rule, rescale)
    # Both refuse what they can before the chain is built.
    model.path()
    require_limit(model)
    return Limit(Process(model)).answer()
