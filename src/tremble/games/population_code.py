"""A population game as scalar functions. Its totals are the counts."""

from typing import Any, NamedTuple

import numpy as np

from tremble.arrays import Floats, Ints
from tremble.games.code import World, add_to, u32
from tremble.games.sums import Unit, added_product, amount
from tremble.games.user_code.pointers import call_counted


class Means(NamedTuple):
    """A sum of means, one against each population, as one fraction. So it is rounded only once."""

    #: Counted in ``unit``.
    matrix: Floats
    unit: Unit
    #: (population, population) How many of the second a member of the first meets.
    met: Floats
    #: (population,) A common multiple of those numbers, or 0 if a float cannot hold one.
    denominators: Floats
    #: Whether no sum rounds.
    whole: bool


class Data(NamedTuple):
    means: Means
    #: (population + 1,) Where its actions start, and where its players do.
    first: Ints
    examples: Ints
    #: Of a compiled function, and room for its counts and its result.
    address: int
    room: Floats


def _population_of(data: Data, player: Any) -> int:
    population = 0
    for later in range(1, len(data.examples) - 1):
        population += np.int64(player) >= data.examples[later]
    return population


def publish(data: Data, player: Any, action: Any, count: float, world: World) -> None:
    add_to(world, data.first[_population_of(data, player)] + np.int64(action), count)


def mean_payoff(data: Data, player: Any, action: Any, played: Any, world: World) -> float:
    means = data.means
    own = _population_of(data, player)
    row = u32(data.first[own] + np.int64(action))
    held = data.first[own] + np.int64(played)
    denominator = means.denominators[own]
    total = dropped = 0.0
    for population in range(len(means.met)):
        met = means.met[own, population]
        multiple = denominator / met
        for option in range(data.first[population], data.first[population + 1]):
            count = world.totals[u32(option)] - (option == held)
            weight = count * multiple if denominator else count / met
            total, dropped = added_product(
                total, dropped, means.matrix[row, u32(option)], weight, means.whole
            )
    return amount((total + dropped) / max(denominator, 1.0), means.unit)  # type: ignore[no-any-return]


def function_payoff(data: Data, player: Any, action: Any, played: Any, world: World) -> float:
    first = data.first[_population_of(data, player)]
    for option in range(len(world.totals)):
        data.room[option] = world.totals[option]
    data.room[first + np.int64(played)] -= 1
    data.room[first + np.int64(action)] += 1
    return call_counted(data.address, data.room, first + np.int64(action))
