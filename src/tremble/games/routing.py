"""Drivers that each choose a route through a road network."""

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tremble.errors import TooLargeError, TrembleError, finite_number, whole_number
from tremble.games.base import Floats, Ints
from tremble.games.congestion import Congestion
from tremble.games.prices import Polynomial
from tremble.limits import MOST_PLAYERS, require_memory

#: Trips from an origin node to a destination node.
Trips = Mapping[tuple[int, int], float]


@dataclass(frozen=True)
class Network:
    """One-way links between nodes that count from 1. No route passes one below ``first_through``."""

    tail: Ints
    head: Ints
    capacity: Floats
    free_time: Floats
    b: Floats
    power: Floats
    first_through: int = 1

    def times(self, flows: Floats) -> Floats:
        return self.free_time * (1 + self.b * (flows / self.capacity) ** self.power)

    def objective(self, flows: Floats) -> float:
        """Beckmann's objective, which equilibrium flows minimise."""
        delay = self.b / (self.power + 1) * (flows / self.capacity) ** self.power
        return float((self.free_time * flows * (1 + delay)).sum())

    @property
    def nodes(self) -> int:
        """One more than the highest node. In `graph`, link k is the extra node ``nodes + k``."""
        return int(max(self.tail.max(), self.head.max())) + 1

    def graph(self, origin: int, times: Floats) -> Any:
        """The links open to trips from ``origin``. A node in the middle of each keeps parallel ones apart."""
        from scipy import sparse

        links = np.flatnonzero((self.tail >= self.first_through) | (self.tail == origin))
        middle, size = self.nodes + links, self.nodes + len(self.tail)
        ends = np.array([np.append(self.tail[links], middle), np.append(middle, self.head[links])], np.int32)
        halves = np.tile(np.maximum(times[links], 1e-300) / 2, 2)
        return sparse.csr_array((halves, tuple(ends)), shape=(size, size))

    def links_to(self, destination: int, previous: NDArray[Any]) -> list[int]:
        """The links of a route, from the predecessors that a search of `graph` gives."""
        links = []
        while previous[destination] >= 0:
            links.append(int(previous[destination]) - self.nodes)
            destination = int(self.tail[links[-1]])
        return links[::-1]


class Routing(Congestion):
    """Each driver stands for about ``trips_per_driver`` trips, and its payoff is minus its travel time.

    It chooses among the ``routes`` quickest routes on empty roads. A pair's trips are split evenly among a
    whole number of drivers, at least one, so none are lost.
    """

    def __init__(
        self, network: Network, trips: Trips, trips_per_driver: float = 1.0, routes: int = 8
    ) -> None:
        if finite_number("trips_per_driver", trips_per_driver) <= 0:
            raise TrembleError(f"trips_per_driver must be above 0, not {trips_per_driver}.")
        routes = whole_number("routes", routes, 1, 1000)
        self.network = network
        self.trips = {
            pair: count for pair, count in sorted(trips.items()) if count > 0 and pair[0] != pair[1]
        }
        counts = np.array(list(self.trips.values()))
        if counts.sum() > MOST_PLAYERS * trips_per_driver:
            raise TooLargeError(
                f"{counts.sum():,.9g} trips need over {MOST_PLAYERS:,} drivers. Raise trips_per_driver."
            )
        if not counts.size:
            raise TrembleError("There are no trips between different nodes.")
        drivers = np.maximum(1, np.rint(counts / trips_per_driver))
        menus = list(_quickest_routes(network, self.trips, routes))
        labels = [
            ["-".join(map(str, [origin, *network.head[links]])) for links in menu]
            for (origin, _), menu in zip(self.trips, menus, strict=True)
        ]
        pair_of = np.repeat(np.arange(len(menus)), drivers.astype(np.int64))
        growth = network.free_time * network.b / network.capacity**network.power
        super().__init__(
            [menus[pair] for pair in pair_of],
            [
                Polynomial([base, rise], [0, power])
                for base, rise, power in zip(network.free_time, growth, network.power, strict=True)
            ],
            weights=(counts / drivers)[pair_of],
            resources=[f"{tail}-{head}" for tail, head in zip(network.tail, network.head, strict=True)],
            name="routing",
            action_names=[labels[pair] for pair in pair_of],
        )


def _quickest_routes(network: Network, trips: Trips, routes: int) -> Iterator[list[list[int]]]:
    """For each pair of ``trips``, which are sorted, the links of its quickest routes on empty roads."""
    from scipy.sparse import csgraph

    # The search keeps a predecessor of every node for each route, and copies them.
    needed = 8.0 * routes * (network.nodes + len(network.tail))
    require_memory(needed, "Finding routes", "Use fewer routes, or number the nodes without gaps.")
    for origin, pairs in itertools.groupby(trips, key=lambda pair: pair[0]):
        graph = network.graph(origin, network.free_time)
        for _, destination in pairs:
            found = []
            if max(origin, destination) < network.nodes:
                found = csgraph.yen(graph, origin, destination, routes, return_predecessors=True)[1]
            if not len(found):
                raise TrembleError(f"There are trips from node {origin} to node {destination}, but no route.")
            yield [network.links_to(destination, previous) for previous in found]
