"""Where a search for a stable set starts, and when a game has only one place for it to end."""

import numpy as np

from tremble.arrays import Ints
from tremble.games import Congestion, Game
from tremble.games.crowd_payoffs import Paymaster
from tremble.model.census import Census

_MOST_SINGLE_MOVES = 2000


def is_single_peaked(game: Game) -> bool:
    """Whether all players are alike, and each action has its own resource, whose price never falls.

    The potential is then a sum of concave functions of the counts. So single moves that lose nothing lead
    from everywhere to its maximisers, and connect those.
    """
    if not isinstance(game, Congestion) or game.options.first.any() or not game.listed_prices.size:
        return False
    options, players = game.options, np.arange(1, game.players + 1)
    if (np.diff(options.start) != 1).any() or len(set(options.resource)) < len(options.resource):
        return False
    return all(
        (charge * np.diff(game.listed_prices[game.price_rows[resource], int(units) * players]) >= 0).all()
        for resource, units, charge in zip(options.resource, options.units, options.charge, strict=True)
    )


def equilibria_from_starts(census: Census, starts: int) -> list[Ints]:
    """Where better replies end, from all taking each action in turn, and then from seeded random counts."""
    random, paymaster, found = np.random.default_rng(0), Paymaster(census.crowd), []
    for start in range(starts):
        parts = []
        for party, width in zip(census.parties, np.diff(census.first), strict=True):
            shares = np.eye(width)[start] if start < width else random.dirichlet(np.ones(width))
            parts.append(random.multinomial(party.size, shares))
        found.append(_improved(census, paymaster, np.concatenate(parts)))
    return list(np.unique(found, axis=0))


def _improved(census: Census, paymaster: Paymaster, counts: Ints) -> Ints:
    """Players move in ever smaller bands, so that the work grows only as the logarithm of their number."""
    band, every = max(party.size for party in census.parties), np.arange(len(counts))
    while band > 1:
        band = (band + 1) // 2
        for _ in range(_MOST_SINGLE_MOVES if band == 1 else 2 * len(counts)):
            payoffs = np.where(
                counts[:, None] > 0, paymaster(census.by_option(counts)[None])[0, census.option_of], 0
            )
            gains = payoffs - payoffs[every, census.action_of, None]
            choice, action = np.unravel_index(gains.argmax(), gains.shape)
            if gains[choice, action] <= 0:
                break
            moving = min(band, counts[choice])
            counts[choice] -= moving
            counts[choice - census.action_of[choice] + action] += moving
    return counts
