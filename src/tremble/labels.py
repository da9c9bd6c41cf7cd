"""Matrices that come as DataFrames: aligned by their labels, which become names."""

import re
import reprlib
from collections import Counter
from typing import Any

from tremble.errors import TrembleError

#: An axis's labels, or None if it has none.
Labels = list[Any] | None


def is_frame(value: object) -> bool:
    # By its attributes, so that pandas is not imported for every matrix.
    return hasattr(value, "columns") and hasattr(value, "iloc")


def labelled(name: str, matrix: Any) -> tuple[Any, Labels, Labels]:
    """A DataFrame's values, row labels and column labels. Anything else is returned with no labels."""
    if not is_frame(matrix):
        return matrix, None, None
    # read_csv leaves the labels in the first column, unless it is told otherwise.
    if _labels(matrix.index) is None and matrix.shape[1] > 1 and all(map(_is_word, matrix.iloc[:, 0])):
        matrix = matrix.iloc[:, 1:].set_axis(list(matrix.iloc[:, 0]))
    for axis, labels in (("row", matrix.index), ("column", matrix.columns)):
        if repeated := [label for label, count in Counter(texts(labels)).items() if count > 1]:
            raise TrembleError(f"{name} has more than one {axis} labelled {repeated[0]!r}. Rename one.")
    # A common type would round large integers.
    values = matrix.to_numpy(dtype=object if matrix.dtypes.nunique() > 1 else None)
    return values, _labels(matrix.index), _labels(matrix.columns)


def square(name: str, matrix: Any) -> tuple[Any, Labels]:
    """A matrix whose rows and columns stand for the same things, both in the rows' order, and the labels."""
    values, rows, columns = labelled(name, matrix)
    if not is_frame(matrix) or values.shape[0] != values.shape[1]:
        return values, None
    return reordered(f"{name}'s columns", values, 1, columns, rows)


def reordered(what: str, values: Any, axis: int, labels: Labels, wanted: Labels) -> tuple[Any, Labels]:
    """``values`` with an axis that has ``labels`` put in the ``wanted`` order, and its labels then."""
    if labels is None or wanted is None:
        given = labels or wanted
        # Labels such as 1, 0 name the positions of an axis that has none.
        if given is None or set(texts(given)) != set(texts(range(values.shape[axis]))):
            return values, given
        labels, wanted = labels or list(range(len(given))), wanted or list(range(len(given)))
    position = {label: index for index, label in enumerate(texts(labels))}
    if position.keys() != set(texts(wanted)):
        raise TrembleError(
            f"{what} are labelled {reprlib.repr(labels)}, which does not match {reprlib.repr(wanted)}. Give "
            "them the same labels, or pass frame.to_numpy() to go by position."
        )
    return values.take([position[label] for label in texts(wanted)], axis=axis), wanted


def texts(labels: Any) -> list[str]:
    """Labels as they are compared and shown. read_csv makes numbers of those of rows, but not of columns."""
    return [str(label).strip() for label in labels]


def _labels(axis: Any) -> Labels:
    return None if list(axis) == list(range(len(axis))) else list(axis)


def _is_word(value: object) -> bool:
    return isinstance(value, str) and not re.fullmatch(r"[-+ ]*[\d.,]+([eE][-+]?\d+)? *", value)
