"""The price of anarchy: how much worse than the optimum an equilibrium can be."""

from dataclasses import dataclass

import numpy as np

from tremble.display import Answer
from tremble.errors import TrembleError, whole_number
from tremble.games.base import Game, Profile
from tremble.games.congestion.optimum import Optimum, system_optimum, welfare_of

_MOST_LISTED = 2**16
_MOST_ROUNDS = 2000


@dataclass(frozen=True)
class Anarchy(Answer):
    #: The worst equilibrium's cost over the optimum's, or the optimum's welfare over that equilibrium's.
    ratio: float
    equilibrium: Profile
    welfare: float
    optimum: Optimum
    #: Whether no equilibrium is worse. Otherwise the true ratio is at least ``ratio``.
    exact: bool
    method: str

    _labels = {
        "ratio": "Price of anarchy",
        "equilibrium": "Worst equilibrium found",
        "welfare": "Its welfare",
    }


def price_of_anarchy(game: Game, starts: int = 10, seed: int = 0) -> Anarchy:
    """The true welfare of the worst pure equilibrium, against that of the system optimum.

    A large game has too many equilibria to list. Best replies then find one from each of ``starts`` random
    profiles, and the worst of those gives a lower bound.
    """
    starts, seed = whole_number("starts", starts, 1), whole_number("seed", seed, 0)
    optimum = system_optimum(game)
    exact = game.has_at_most(max(_MOST_LISTED, game.most_listed))
    if exact:
        equilibria, method = np.argwhere(game.table().gains == 0), "exact, from every profile"
    else:
        random = np.random.default_rng(seed)
        found = [each for _ in range(starts) if (each := _by_best_replies(game, random))]
        equilibria = np.array(found)
        method = f"a lower bound, from where best replies settled in {len(found)} of {starts} tries"
    if not len(equilibria):
        lack = "has no pure equilibrium" if exact else "did not settle under best replies"
        raise TrembleError(f"{game.name} {lack}, so there is no price of anarchy to give.")
    welfare = welfare_of(game.original, equilibria)
    low, high = float(welfare.min()), max(optimum.welfare, float(welfare.max()))
    if low <= 0 <= high and low != high:
        raise TrembleError(
            f"Welfare is {high:g} at the optimum and {low:g} at the worst equilibrium, which have no ratio."
        )
    ratio = 1.0 if low == high else max(high / low, low / high)
    return Anarchy(ratio, tuple(equilibria[welfare.argmin()].tolist()), low, optimum, exact, method)


def _by_best_replies(game: Game, random: np.random.Generator) -> Profile | None:
    """Several players move at once, and fewer whenever that leaves more to be gained."""
    profile, share, before = random.integers(game.actions), 0.25, np.inf
    for _ in range(_MOST_ROUNDS):
        options = game.alternatives(profile)
        gains = options.max(axis=1) - options[np.arange(game.players), profile]
        if not (unhappy := np.flatnonzero(gains > 0)).size:
            return tuple(profile.tolist())
        share = min(share * (1.2 if gains.sum() < before else 0.5), 0.5)
        movers = random.choice(unhappy, max(1, int(share * len(unhappy))), replace=False)
        profile[movers], before = options[movers].argmax(axis=1), gains.sum()
        share = max(share, 1 / game.players)
    return None
