"""The chain of a rule whose states are the profiles, and under which one drawn player moves.

It has no loops and no formulas, so it is far smaller and quicker to make than a `Process`.
"""

import math
from functools import partial
from typing import Any

import numpy as np

from tremble.exact.chain.branches import Chance
from tremble.exact.chain.model import Model
from tremble.exact.chain.symbols import number_of
from tremble.exact.chain.tracing import traces
from tremble.exact.markov.graph import Graph
from tremble.model.player import PlainPlayer


def unilateral_chain(model: Model) -> Graph:
    """At the rule's fixed rates, for a model whose `Shape` is ``unilateral``."""
    actions, profiles = model.game.actions, len(model.payoffs)
    model.require_memory(150.0 * profiles * (sum(actions) - len(actions)))
    moves = [(np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0))]
    for number, learner in enumerate(model.learners):
        player = PlainPlayer(learner.spec, actions[number], learner.parameters_at(0))
        stride = math.prod(actions[number + 1 :])
        # As (own action, the others' profile).
        index, payoffs = (
            values.reshape(-1, actions[number], stride).swapaxes(0, 1).reshape(actions[number], -1)
            for values in (np.arange(profiles), model.payoffs[:, number])
        )
        for action in range(actions[number]):
            revise = partial(_revised, player, action)
            for path in traces(learner.rule.name, revise, np.asarray(payoffs, np.float64)):
                if path.result != action:
                    log = path.log + math.log(number_of(path.formula)) - math.log(len(actions))
                    moves.append((index[action, path.situations], index[path.result, path.situations], log))
    return Graph(profiles, *map(np.concatenate, zip(*moves, strict=True)))


def _revised(player: PlainPlayer, action: int, chance: Chance, payoffs: list[Any]) -> int:
    """The action that a drawn player moves to, given what each would pay."""
    seen = {"revising": True, "alternatives": payoffs, "chance": chance}
    _, (after,) = player.call("learn", (action,), (action, payoffs[action]), seen)
    return int(after)
