"""Small whole numbers in place of states and formulas, so that NumPy can work on them."""

from collections.abc import Hashable, Iterable
from itertools import count
from typing import Generic, TypeVar

import numpy as np

from tremble.arrays import Ints

Item = TypeVar("Item", bound=Hashable)


class Numbering(Generic[Item]):
    """Numbers items in the order in which they are first met."""

    def __init__(self, *first: Item) -> None:
        self.items: list[Item] = list(first)
        self._numbers = {item: number for number, item in enumerate(first)}

    def __call__(self, item: Item) -> int:
        number = self._numbers.setdefault(item, len(self.items))
        if number == len(self.items):
            self.items.append(item)
        return number

    def many(self, items: list[Item]) -> Ints:
        """The numbers of items that all differ."""
        new = [item for item in items if item not in self._numbers]
        self._numbers.update(zip(new, count(len(self.items))))
        self.items += new
        return np.fromiter(map(self._numbers.__getitem__, items), np.int64, len(items))


def distinct(values: Ints) -> tuple[Ints, Ints]:
    """The sorted distinct values, none negative, and the place of each value among them."""
    top = int(values.max(initial=0))
    if top > 8 * len(values):
        return np.unique(values, return_inverse=True)
    # Marking is several times faster than the sort in `np.unique`.
    present, place = np.zeros(top + 1, dtype=np.bool_), np.empty(top + 1, dtype=np.int64)
    present[values] = True
    found = np.flatnonzero(present)
    place[found] = np.arange(len(found))
    return found, place[values]


def distinct_rows(columns: Iterable[Ints]) -> tuple[Ints, Ints]:
    """The position of one row of each kind, and each row's kind. `np.unique` is far slower on rows."""
    code, *others = columns
    for column in others:
        base = int(column.max()) + 1
        if (int(code.max()) + 1) * base >= 2**63:
            code = distinct(code)[1]
        code = code * base + column
    found, kind = distinct(code)
    example = np.empty(len(found), dtype=np.int64)
    example[kind] = np.arange(len(kind))
    return example, kind
