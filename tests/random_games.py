"""Each kind of game, made twice from the same random numbers: for Tremble, and for the oracle.

The numbers are a few tenths, so that ties are common, and sums in floats would break them. ``layout`` draws
what all stages of a changing game share.
"""

from fractions import Fraction

import numpy as np
import oracle
from own_game import Cournot

from tremble import games

#: Players and actions. The largest has too many profiles to list.
SIZES = {"two": (2, 2), "three": (3, 2), "few": (4, 3), "many": (12, 3)}


def tenths(random, *shape, low=0, high=5):
    return random.integers(low, high, shape).astype(object) * Fraction(1, 10)


def floats(values):
    return np.array(values, dtype=float)


def table(random, layout, players, actions):
    """Two players are alike, and four have unequal numbers of actions."""
    if players == 2:
        matrix = tenths(random, actions, actions)
        return games.Table.symmetric(floats(matrix)), oracle.table(np.stack([matrix, matrix.T], axis=-1))
    shape = (3, 2, 1, 3) if players == 4 else (actions,) * min(players, 5)
    payoffs = tenths(random, *shape, len(shape), low=-2)
    return games.Table(floats(payoffs)), oracle.table(payoffs)


def polynomial(terms):
    return lambda load: sum(term * load**power for power, term in enumerate(terms))


def slots(random, layout, players, actions):
    costs, terms = tenths(random, actions), tenths(random, actions, 2, low=1, high=3)
    prices = [games.Polynomial(floats(each)) for each in terms]
    menu = [{slot: 1} for slot in range(actions)]
    game = games.demand_market(players, actions, costs=floats(costs), prices=prices)
    return game, oracle.congestion(menu, list(map(polynomial, terms)), [1] * players, costs)


def routes(random, layout, players, actions):
    """They overlap, and the players have two weights."""
    menu = [{0: 1, 1: 1}, {1: Fraction(1, 2), 2: 1}, {0: 2}][:actions]
    weights = [Fraction(3, 10) if player % 3 == 1 else Fraction(1) for player in range(players)]
    costs, terms, bend = tenths(random, actions), tenths(random, 2, 3, high=3), tenths(random, 1, low=1)[0]
    per_unit = players != 4
    game = games.Congestion(
        [{resource: float(amount) for resource, amount in used.items()} for used in menu],
        [
            *(games.Polynomial(floats(each)) for each in terms),
            games.Lookup([0, 0, float(20 * bend)], [0, 1, 21]),
        ],
        players=players,
        weights=floats(weights),
        costs=floats(costs),
        per_unit=per_unit,
    )
    prices = [*map(polynomial, terms), lambda load: bend * max(load - 1, 0)]
    return game, oracle.congestion(menu, prices, weights, costs, per_unit)


def graph(random, layout, players, actions, combine="sum"):
    """One of three players may have no neighbours. The larger graphs are directed."""
    directed = players > 3
    pairs = [(i, j) for i in range(players) for j in range(players) if i < j or (directed and i > j)]
    count = 2 * players if directed else layout.integers(1, len(pairs) + 1)
    edges = [pairs[k] for k in layout.choice(len(pairs), count, replace=False)]
    matrix, own = tenths(random, actions, actions), tenths(random, actions, high=3)
    weights, shape = 5 * tenths(random, len(edges), low=1), {"directed": directed, "combine": combine}
    game = games.Graphical(
        edges, floats(matrix), players=players, weights=floats(weights), own=floats(own), **shape
    )
    return game, oracle.graph(players, edges, matrix, weights, own, **shape)


def weakest_link(*arguments):
    return graph(*arguments, combine="min")


def population(random, layout, players, actions):
    matrix = tenths(random, actions, actions, low=-2)
    return games.Population(floats(matrix), players), oracle.population(matrix, [players], [actions])


def two_populations(random, layout, players, actions):
    sizes, widths = [players - players // 3 - (players == 2), max(players // 3, 1)], [2, actions]
    matrix = tenths(random, sum(widths), sum(widths))
    for size, own in zip(sizes, (slice(2), slice(2, None)), strict=True):
        if size == 1:
            matrix[own, own] = Fraction(0)
    return games.Population(floats(matrix), sizes, actions=widths), oracle.population(matrix, sizes, widths)


def population_function(random, layout, players, actions):
    base, slope = random.integers(-2, 3, (2, actions))

    def in_tenths(action, counts):
        return base[action] + slope[action] * counts[action] - counts[0]

    game = games.Population(lambda action, counts: in_tenths(action, counts) / 10, players, actions=actions)
    return game, oracle.population(lambda *given: Fraction(int(in_tenths(*given)), 10), [players], [actions])


def _ring(random, players, actions):
    """A payoff depends on the next player's action, and on whether the sum of all actions is odd."""
    whole = random.integers(-2, 5, (actions, actions, 2))

    def payoffs(profile):
        paid = np.empty(len(profile))
        for player in range(len(profile)):
            paid[player] = (
                whole[profile[player], profile[(player + 1) % len(profile)], profile.sum() % 2] / 10
            )
        return paid

    def true(player, profile):
        return Fraction(int(whole[profile[player], profile[(player + 1) % players], sum(profile) % 2]), 10)

    return payoffs, oracle.Stage([actions] * players, true)


def function(random, layout, players, actions):
    payoffs, stage = _ring(random, players, actions)
    return games.Function(payoffs, stage.actions, payoff_range=(-1, 1)), stage


def black_box(random, layout, players, actions):
    payoffs, stage = _ring(random, players, actions)
    return games.BlackBox(payoffs, stage.actions, deterministic=True), stage


def own_kind(random, layout, players, actions):
    """Its arithmetic is its author's, so its numbers are quarters, which floats hold exactly."""
    low, ceiling = Fraction(int(random.integers(1, 4)), 4), players + Fraction(int(random.integers(4)), 4)
    costs = [low + Fraction(player % 3 == 1, 2) for player in range(players)]

    def supply(profile):
        return [sum(output for output in profile if output)]

    def true(firm, profile):
        return profile[firm] * (max(ceiling - supply(profile)[0], 0) - costs[firm])

    return Cournot(floats(costs), actions, ceiling), oracle.Stage([actions] * players, true, loads=supply)


KINDS = {
    kind.__name__.replace("_", "-"): kind
    for kind in (
        *(table, slots, routes, graph, weakest_link, population, two_populations, population_function),
        *(function, black_box, own_kind),
    )
}
