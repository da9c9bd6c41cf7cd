"""A rule's transition matrix, with its states in words."""

from typing import TYPE_CHECKING

import numpy as np

from tremble.arrays import Bools, Ints
from tremble.errors import TooLargeError
from tremble.exact.chain.rule_chain import FixedChain, RuleChain
from tremble.exact.chain_for import chain_of, model_for
from tremble.games import Game
from tremble.model.measurement import Rescale
from tremble.rules.groups import Rules

if TYPE_CHECKING:
    import pandas as pd

_MOST_STATES = 5000
_INSTEAD = f"A matrix may have at most {_MOST_STATES:,}. exact.counts and exact.stability take larger chains."


def transitions(game: Game, rule: Rules, *, rescale: Rescale = False, counts: bool = False) -> "pd.DataFrame":
    """The chance of going from each state to each other in one step, at the rule's fixed rates.

    A state is named by the profile that it will play, or else by those last played, or else by the players'
    fields. States that only a rule's first steps pass through are left out. With ``counts``, or where
    profiles are too many, interchangeable players are counted. `Chain` takes the result.
    """
    import pandas as pd

    model = model_for(game, rule, rescale, counted=counts)
    model.require_constant()
    # The states that are left out are seldom most of them.
    model.most_states = 10 * _MOST_STATES
    try:
        fixed = FixedChain(chain_of(model, []))
    except TooLargeError:
        raise TooLargeError(f"This chain has too many states. {_INSTEAD}") from None
    chain, graph = fixed.process, fixed.graph
    kept = (graph.log > -np.inf) & np.isin(graph.source, fixed.possible.reached_from(0)[1:])
    states, order, labels = _named(chain, kept)
    if len(states) > _MOST_STATES:
        raise TooLargeError(f"This chain has {len(states):,} states. {_INSTEAD}")
    inner, matrix = graph.within(states[order]), np.zeros((len(states), len(states)))
    np.add.at(matrix, (inner.source, inner.target), np.exp(inner.log))
    names = [labels[k] for k in order]
    return pd.DataFrame(matrix, pd.Index(names, name="from"), pd.Index(names, name="to"))


def _named(chain: RuleChain, kept: Bools) -> tuple[Ints, Ints, list[str]]:
    """The states to show, their order, and their names."""
    states = np.unique(chain.source[kept])
    ahead = _only(chain, chain.source[kept], chain.profile[kept])[states]
    if ahead.min() >= 0 and len(set(ahead)) == len(states):
        return states, np.argsort(ahead), list(map(chain.outcomes.name, chain.outcomes.at(ahead)))
    while not np.isin(states, chain.target[kept]).all():
        kept = kept & np.isin(chain.source, chain.target[kept])
        states = np.unique(chain.source[kept])
    past = [_only(chain, chain.target[kept], chain.profile[kept])]
    for _ in range(chain.model.history - 1):
        past.insert(0, _only(chain, chain.target[kept], past[0][chain.source[kept]]))
    played = np.array(past)[:, states]
    if played.min() >= 0 and np.unique(played, axis=1).shape[1] == len(states):
        names = [" then ".join(map(chain.outcomes.name, chain.outcomes.at(each))) for each in played.T]
        return states, np.lexsort(played[::-1]), names
    names = [chain.state_text(state) for state in states[: _MOST_STATES + 1]]
    return states, np.argsort(names), names


def _only(chain: RuleChain, states: Ints, values: Ints) -> Ints:
    """For each state, the value that all its entries have, or −1."""
    only = np.full(chain.size, -1)
    only[states] = values
    only[states[values != only[states]]] = -1
    return only
