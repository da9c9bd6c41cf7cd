"""The cheapest routes between two places that visit no place twice.

This is Yen's method with its searches put off (Al Zoobi, Coudert and Nisse's "postponed node
classification"). A route branches from an earlier one, and then follows the tree of cheapest ways to the
destination. Only if that would cross its own beginning, and it is next in line, is there a search.
"""

import heapq
import math
from collections.abc import Iterator

from tremble.arrays import Floats, Ints

#: Links, in the order driven.
Route = list[int]


class Map:
    """Links between places that count from 0. One of infinite cost is closed."""

    def __init__(self, places: int, tail: Ints, head: Ints, costs: Floats) -> None:
        self.head: list[int] = head.tolist()
        self.costs: list[float] = costs.tolist()
        #: For each place, the (link, other end, cost) of its open links.
        self.exits: list[list[tuple[int, int, float]]] = [[] for _ in range(places)]
        self.entries: list[list[tuple[int, int, float]]] = [[] for _ in range(places)]
        for link, (start, end, cost) in enumerate(zip(tail.tolist(), self.head, self.costs, strict=True)):
            if cost < math.inf:
                self.exits[start].append((link, end, cost))
                self.entries[end].append((link, start, cost))


class Ways:
    """Routes to one destination. Equal costs are always ordered alike, so a saved game keeps its actions."""

    def __init__(self, roads: Map, destination: int) -> None:
        self._roads, self._destination = roads, destination
        #: From each place, the least cost to the destination, and the first link of that way.
        self._left = left = [math.inf] * len(roads.exits)
        self._next = [-1] * len(roads.exits)
        left[destination], queue = 0.0, [(0.0, destination)]
        while queue:
            so_far, place = heapq.heappop(queue)
            if so_far > left[place]:
                continue
            for link, start, cost in roads.entries[place]:
                if so_far + cost < left[start]:
                    left[start], self._next[start] = so_far + cost, link
                    heapq.heappush(queue, (so_far + cost, start))

    def routes(self, origin: int) -> Iterator[Route]:
        """Every route from ``origin``, cheapest first."""
        head, costs, exits, left = self._roads.head, self._roads.costs, self._roads.exits, self._left
        if left[origin] == math.inf:
            return
        # Each branch is (least possible cost, links shared with a route, next link, that route, the rest).
        branches: list[tuple[float, int, int, Route, Route]] = []
        route, fixed = self._along_tree(origin), 0
        while True:
            yield route
            visited, place, so_far = {origin}, origin, 0.0
            for shared, taken in enumerate(route):
                if shared >= fixed:
                    for link, end, cost in exits[place]:
                        if link != taken and end not in visited and left[end] < math.inf:
                            heapq.heappush(branches, (so_far + cost + left[end], shared, link, route, []))
                place, so_far = head[taken], so_far + costs[taken]
                visited.add(place)
            while True:
                if not branches:
                    return
                _, shared, link, earlier, rest = heapq.heappop(branches)
                beginning, searched = [*earlier[:shared], link], bool(rest)
                behind = {origin, *(head[taken] for taken in earlier[:shared])}
                rest = rest or self._along_tree(head[link])
                if searched or behind.isdisjoint([head[taken] for taken in rest]):
                    route, fixed = beginning + rest, shared + 1
                    break
                if rest := self._avoiding(head[link], behind):
                    total = math.fsum(costs[taken] for taken in beginning + rest)
                    heapq.heappush(branches, (total, shared, link, earlier, rest))

    def _along_tree(self, place: int) -> Route:
        route, head, following = [], self._roads.head, self._next
        while place != self._destination:
            route.append(following[place])
            place = head[route[-1]]
        return route

    def _avoiding(self, start: int, barred: set[int]) -> Route:
        """The cheapest route from ``start`` that passes no barred place, by A*, or none."""
        roads, left = self._roads, self._left
        came: dict[int, tuple[int, int]] = {}
        queue = [(left[start], 0.0, start, -1, -1)]
        # A destination at a dead end is often cut off. Spreading back from it shows that in a few steps.
        feeding, unspread = {self._destination}, [self._destination]
        while queue and (unspread or start in feeding):
            _, so_far, place, link, before = heapq.heappop(queue)
            if place in came:
                continue
            came[place] = link, before
            if place == self._destination:
                route = []
                while place != start:
                    link, place = came[place]
                    route.append(link)
                return route[::-1]
            for link, end, cost in roads.exits[place]:
                if end not in barred and end not in came and left[end] < math.inf:
                    heapq.heappush(queue, (so_far + cost + left[end], so_far + cost, end, link, place))
            if unspread:
                for _, end, _ in roads.entries[unspread.pop()]:
                    if end not in barred and end not in feeding:
                        feeding.add(end)
                        unspread.append(end)
        return []
