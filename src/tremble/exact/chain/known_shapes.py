"""The shapes of some rules' chains, which refuse one early, or spare building one that is too large."""

from typing import NamedTuple

from tremble.rules import (
    BestOfTwo,
    BinaryLogLinear,
    LogLinear,
    NoisyBestReply,
    PayoffLogLinear,
    PerturbedAutomaton,
)
from tremble.rules.contract import Rule


class ChainShape(NamedTuple):
    """It holds where every player has it, with noise and with all moves allowed."""

    #: The states are the pairs of profiles, and each is two steps from any other.
    pairs: bool = False
    #: There are at least as many states as pairs of profiles.
    remembers_pairs: bool = False
    #: The states are the profiles, and one drawn player may move to any of its actions.
    unilateral: bool = False
    #: Without noise it then makes any move that loses nothing, and not only a best one.
    better_replies: bool = False
    #: In a potential game, its law is in proportion to exp(potential / temperature).
    gibbs: bool = False
    #: What to do if it has no chain.
    instead: str = ""


_SHAPES = {
    BestOfTwo: ChainShape(pairs=True),
    PayoffLogLinear: ChainShape(remembers_pairs=True),
    LogLinear: ChainShape(unilateral=True, gibbs=True),
    NoisyBestReply: ChainShape(unilateral=True),
    BinaryLogLinear: ChainShape(unilateral=True, better_replies=True, gibbs=True),
    PerturbedAutomaton: ChainShape(instead=" exact.stability gives its law at small exploration."),
}


def shape_of(rule: Rule) -> ChainShape:
    return next(
        (shape for kind, shape in _SHAPES.items() if rule.plays_as(kind) and not rule.moves), ChainShape()
    )
