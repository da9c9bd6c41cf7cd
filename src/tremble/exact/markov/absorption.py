"""Where a chain ends, and how long it takes."""

from dataclasses import dataclass

import numpy as np

from tremble.arrays import Floats, Ints
from tremble.display import Answer
from tremble.exact.markov.elimination import solving
from tremble.exact.markov.graph import Graph, log_sums
from tremble.exact.markov.logarithms import log_sum
from tremble.exact.markov.reduction import Reduction


@dataclass(frozen=True)
class Absorption(Answer):
    """Where and when a chain ends. Times count transitions, up to and including the one that ends it."""

    #: For each end, the chance that it is the first one met.
    probability: Floats
    #: The mean time to any end, or inf if the chain may never meet one.
    time: float
    #: For each end, the mean time given that it is the first one met, or NaN if it cannot be.
    conditional_time: Floats

    _labels = {"time": "Mean time to any end", "conditional_time": "Mean time, given each end"}


def log_absorption(graph: Graph, start: int, ends: Ints, count: int) -> Absorption:
    """Follow a chain from ``start`` until it takes a transition that ends it. The answers are logarithms.

    ``ends`` has, for each transition, which of the ``count`` ends it is, or −1. For sets of states, that is
    ``set_of_state[graph.target]``. Each state's probabilities must sum to 1 with its loops, given or not.
    """
    # New states follow the old: one for each end, one for never ending, and one that leads to the start.
    never, entry = graph.size + count, graph.size + count + 1
    chain = Graph(
        entry + 1,
        np.append(graph.source, entry),
        np.append(np.where(ends < 0, graph.target, graph.size + ends), start),
        np.append(graph.log, 0.0),
    )
    chain = chain.where(chain.log > -np.inf)
    new = np.arange(graph.size, entry + 1)
    ending = np.where((chain.target >= graph.size), never, chain.target)
    hopeful = np.zeros(chain.size, dtype=np.bool_)
    hopeful[Graph(chain.size, ending, chain.source, chain.log).reached_from(never)] = True
    hopeful[new] = True
    chain = chain._replace(target=np.where(hopeful[chain.target], chain.target, never))
    reached = chain.reached_from(entry)
    chain = chain.within(np.append(reached[reached < graph.size], new)).merged()

    passing = chain.size - len(new)
    with solving(graph):
        reduction = Reduction(chain, len(new))
        reduction.eliminate(backward=True)
    only = np.where(np.eye(len(new)), 0.0, -np.inf)
    visits = reduction.extended(only[-1])
    arriving = log_sums(chain.target, visits[chain.source] + chain.log, chain.size)[passing:]
    # A visit counts towards an end's time as often as the chain goes on to that end.
    spent = [log_sum((visits + reduction.extended(end, forward=False))[:passing]) for end in only[:count]]
    with np.errstate(invalid="ignore"):
        conditional = np.array(spent) - arriving[:count]
    time = np.inf if arriving[count] > -np.inf else float(log_sum(visits[:passing]))
    return Absorption(arriving[:count] - log_sum(arriving), time, conditional)
