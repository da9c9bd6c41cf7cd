"""A kind of game that Tremble does not have, in one file."""

import numpy as np

from tremble.games import Game, GameCode, add_to


def publish(data, firm, output, count, world):
    add_to(world, 0, count * output)


def price(data, world, supply):
    _, ceiling, swing = data
    return max(ceiling + swing * (world.step % 3) - supply, 0.0)


def aggregate(data, index, world):
    world.values[index] = price(data, world, world.totals[0])


def payoff(data, firm, output, played, world):
    supply = world.totals[0] + float(output) - float(played)
    return output * ((world.values[0] if output == played else price(data, world, supply)) - data[0][firm])


class Cournot(Game):
    """Each firm chooses an output. The price falls with the supply, and may swing with the step."""

    resources = ("supply",)

    def __init__(self, costs, outputs=3, ceiling=6.0, swing=0.0):
        super().__init__([outputs] * len(costs), "cournot")
        self.data = np.array(costs, dtype=float), float(ceiling), float(swing)
        self.kinds, self.timed = np.unique(costs, return_inverse=True)[1], swing != 0

    def code(self):
        return GameCode(self.data, payoff, publish, aggregate, totals=1, values=1, reads_actions=False)
