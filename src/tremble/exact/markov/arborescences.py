"""The cheapest spanning trees into every root, from one pass of Chu, Liu and Edmonds's contraction."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


class Arborescences:
    """``cost[i, j]`` is the cost of the step i → j, or inf. Every node must be able to reach every other.

    Complex costs are compared by their real part first. The matrix is overwritten.
    """

    def __init__(self, cost: NDArray[Any], keep_trees: bool = True) -> None:
        self.size = size = len(cost)
        np.fill_diagonal(cost, np.inf)
        # Groups are numbered after the nodes. Each uses the row and column of one member.
        self._parent = [-1] * size
        self._children: list[list[int]] = [[] for _ in range(size)]
        self._exit: dict[int, tuple[int, int]] = {}
        paid: dict[int, Any] = {}
        origin = np.arange(size * size).reshape(size, size) if keep_trees else None
        group_at, path, on_path = list(range(size)), [0], {0}
        remaining = size
        while remaining > 1:
            row = path[-1]
            column = int(cost[row].argmin())
            group = group_at[row]
            paid[group] = cost[row, column]
            cost[row] -= paid[group]
            if origin is not None:
                self._exit[group] = divmod(int(origin[row, column]), size)
            if column not in on_path:
                path.append(column)
                on_path.add(column)
                continue
            cycle = [path.pop() for _ in range(len(path) - 1 - path.index(column))]
            on_path.difference_update(cycle)
            for member in cycle:
                _absorb(cost, origin, column, member)
            self._children.append([group_at[member] for member in (column, *cycle)])
            for child in self._children[-1]:
                self._parent[child] = len(self._parent)
            group_at[column] = len(self._parent)
            self._parent.append(-1)
            remaining -= len(cycle)
        # A tree leaves every group that does not hold its root. Summing those, with no subtraction from a
        # total, keeps a zero exactly zero.
        inside = np.zeros(len(self._parent), dtype=cost.dtype)
        for group, children in enumerate(self._children):
            inside[group] = paid.get(group, 0) + inside[children].sum()
        outside = np.zeros_like(inside)
        for group in reversed(range(size, len(inside))):
            children = self._children[group]
            before, after = np.cumsum(inside[children]), np.cumsum(inside[children][::-1])[::-1]
            outside[children] = outside[group] + np.append(0, before[:-1]) + np.append(after[1:], 0)
        #: The cost of the cheapest tree into each root.
        self.potentials = outside[:size]

    def tree(self, root: int) -> list[tuple[int, int]]:
        """The steps (i, j) of a cheapest tree into ``root``: one out of every other node."""
        steps, waiting = [], [(root, len(self._parent) - 1)]
        while waiting:
            # `node` already has its way out, so the groups from it up to `top` need none, but their other
            # parts do.
            node, top = waiting.pop()
            while node != top:
                for sibling in self._children[self._parent[node]]:
                    if sibling != node:
                        steps.append(self._exit[sibling])
                        waiting.append((self._exit[sibling][0], sibling))
                node = self._parent[node]
        return sorted(steps)


def _absorb(cost: NDArray[Any], origin: NDArray[Any] | None, kept: int, gone: int) -> None:
    for matrix, source in ((cost, origin), (cost.T, None if origin is None else origin.T)):
        cheaper = matrix[gone] < matrix[kept]
        matrix[kept, cheaper] = matrix[gone, cheaper]
        if source is not None:
            source[kept, cheaper] = source[gone, cheaper]
        matrix[gone] = np.inf
    cost[kept, kept] = np.inf
