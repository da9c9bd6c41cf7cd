"""The chain of a rule whose states are the profiles, and under which one drawn player moves.

It has no loops and no formulas, so it is far smaller and quicker to make than a `ProfileChain`.
"""

import math

import numpy as np

from tremble.arrays import Floats, Ints
from tremble.exact.chain.model import ProfileModel
from tremble.exact.markov.graph import Graph
from tremble.model.branches import respond
from tremble.model.player import PlainPlayer
from tremble.model.symbols import number_of


def unilateral_chain(model: ProfileModel) -> Graph:
    """At the rule's fixed rates, for a model whose `ChainShape` is ``unilateral``."""
    actions = model.game.actions
    profiles = len(model.payoffs)
    model.require_memory(150.0 * profiles * (sum(actions) - len(actions)))
    moves: list[tuple[Ints, Ints, Floats]] = [(np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0))]
    for number, learner in enumerate(model.learners):
        player = PlainPlayer(learner.spec, actions[number], learner.parameters_at(0))
        stride = math.prod(actions[number + 1 :])
        # As (own action, the others' profile).
        by_position = np.arange(profiles, dtype=np.int64).reshape(-1, actions[number], stride)
        index = by_position.swapaxes(0, 1).reshape(actions[number], -1)
        payoffs = model.payoffs[index, number]
        for action in range(actions[number]):
            for branch in respond(player, "learn", (action,), True, action, payoffs):
                (after,) = branch.state
                if after != action:
                    log = branch.log + math.log(number_of(branch.probability)) - math.log(len(actions))
                    moves.append((index[action, branch.situations], index[after, branch.situations], log))
    return Graph(profiles, *map(np.concatenate, zip(*moves, strict=True)))
