"""All the randomness that a rule may use.

Engines replace these with samplers. Run uncompiled, they ask the player's ``chance``, which is how the
analyser follows every branch. What each says of its edges holds in all of these.
"""

import math
from typing import Any, Protocol

#: Weights whose sum is no more than this have lost their digits, and count as all zero.
LEAST_TOTAL_WEIGHT = 1e-300


class Player(Protocol):
    """All that one player knows: its state and its parameters, as attributes, and these.

    It may read ``revising``, which says whether it is its turn. In ``learn`` it also has the fields of what
    its rule observes.
    """

    @property
    def step(self) -> int:
        """The step number, from 0."""

    @property
    def actions(self) -> int:
        """How many actions this player has."""

    def __getattr__(self, name: str) -> Any: ...

    def __setattr__(self, name: str, value: Any) -> None: ...


def flip(me: Player, probability: float) -> bool:
    """True with this probability: always if it is over 1, and never if it is below 0 or NaN."""
    return bool(me.chance.flip(probability))


def flip_logit(me: Player, gain: float, temperature: float) -> bool:
    """True with probability 1 / (1 + exp(−gain / temperature)). A temperature below 0 counts as 0."""
    return bool(me.chance.flip_logit(gain, temperature))


def pick(me: Player, count: int) -> int:
    """One of 0 to ``count`` − 1, uniformly. With a count below 1, it is 0."""
    return int(me.chance.pick(count))


def pick_weighted(me: Player, weights: Any) -> int:
    """An action, in proportion to a state vector of weights.

    One that is below 0, or NaN, counts as 0. If all are 0, the choice is uniform. The first that is
    infinite is always chosen.
    """
    return int(me.chance.pick_weighted(weights[: me.actions]))


def pick_logit(me: Player, values: Any, temperature: float) -> int:
    """An action, in proportion to exp(value / temperature), from a state vector of values.

    The best value must be finite. One of −inf is never chosen, and at a temperature of 0 or less, only a best
    one is.
    """
    return int(me.chance.pick_logit(values[: me.actions], temperature))


def uniform(me: Player) -> float:
    """A real number in [0, 1). A rule that draws one is not finite."""
    return float(me.chance.uniform())


def normal(me: Player) -> float:
    """A standard normal draw. A rule that makes one is not finite."""
    return float(me.chance.normal())


def beta(me: Player, first: float, second: float) -> float:
    """A draw from the beta law with these positive shapes. A rule that makes one is not finite."""
    return float(me.chance.beta(first, second))


def pick_other(me: Player, current: int) -> int:
    """One of the actions besides ``current``, uniformly. A player with one action stays."""
    if me.actions == 1:
        return current
    drawn = pick(me, me.actions - 1)
    return drawn + 1 if drawn >= current else drawn


def pick_best(me: Player, values: Any) -> int:
    """An action with the largest of a vector of values, uniformly among ties."""
    best, ties = values[0], 1
    for k in range(1, me.actions):
        ties = 1 if values[k] > best else ties + (values[k] == best)
        best = max(best, values[k])
    wanted, chosen = pick(me, ties), 0
    for k in range(me.actions):
        if values[k] == best:
            chosen = k if wanted == 0 else chosen
            wanted -= 1
    return chosen


def power(rate: float, exponent: float) -> float:
    """``rate ** exponent`` for a rate of at least 0, in a form that vectorises."""
    return rate**exponent  # type: ignore[no-any-return]


def exp(x: float) -> float:
    """``math.exp`` in a form that vectorises. It overflows to inf."""
    # The analyser passes symbols, which have their own.
    if hasattr(x, "exp"):
        return x.exp()  # type: ignore[no-any-return]
    try:
        return math.exp(x)
    except OverflowError:
        return math.inf
