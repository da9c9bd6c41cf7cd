"""A user's own Markov chain, or matrix of resistances."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.sparse import csgraph

from tremble.errors import NotUniqueError, TooLargeError, TrembleError, finite_array, whole_number
from tremble.exact.answers import Step, Tree
from tremble.exact.elimination import dense_log_law, log_law, log_mean_steps
from tremble.exact.graph import Graph
from tremble.exact.sizes import MOST_CLASSES
from tremble.games.base import Floats


def _require_square(name: str, shape: tuple[int, ...]) -> None:
    if len(shape) != 2 or shape[0] != shape[1] or not shape[0]:
        raise TrembleError(f"{name} must be a square matrix, not of shape {shape}.")


class Chain:
    """A Markov chain from a dense or sparse matrix whose rows sum to 1.

    Rows may miss 1 by 1e-9, or 1e-5 in float32. The diagonal is then taken as whatever the rest of its row
    leaves, so an entry of 1e-20 beside a diagonal that rounded to 1 counts in full.
    """

    def __init__(self, matrix: Any) -> None:
        slack = 1e-5 if getattr(matrix, "dtype", None) == np.float32 else 1e-9
        if sparse.issparse(matrix):
            self._matrix = sparse.csr_array(matrix, copy=True)
            self._matrix.sum_duplicates()
            self._matrix.data = finite_array("The matrix", self._matrix.data).copy()
        else:
            self._matrix = finite_array("The matrix", matrix)
        _require_square("A chain", self._matrix.shape)
        self.size = self._matrix.shape[0]
        if self._matrix.min() < 0:
            row, column = divmod(int(self._matrix.argmin()), self.size)
            raise TrembleError(
                f"Probabilities cannot be negative, but row {row}, column {column} is {self._matrix.min():g}."
            )
        sums = self._matrix.sum(axis=1)
        for row in np.flatnonzero(abs(sums - 1) > slack)[:1]:
            hint = " Its columns do, so transpose it." if np.allclose(self._matrix.sum(axis=0), 1) else ""
            raise TrembleError(f"Each row must sum to 1, but row {row} sums to {sums[row]:.12g}.{hint}")

    @cached_property
    def _graph(self) -> Graph:
        source, target, values = sparse.find(self._matrix)
        return Graph(self.size, source.astype(np.int64), target.astype(np.int64), np.log(values))

    def recurrent_classes(self) -> list[list[int]]:
        """The closed classes of states, ordered by their first state."""
        return [members.tolist() for members in self._graph.recurrent_classes()]

    def periods(self) -> list[int]:
        """The period of each recurrent class."""
        periods = []
        for members in self._graph.recurrent_classes():
            inner = self._graph.within(members)
            depth = csgraph.shortest_path(inner.links(), unweighted=True, indices=0).astype(np.int64)
            periods.append(int(np.gcd.reduce(depth[inner.source] + 1 - depth[inner.target])))
        return periods

    def stationary_laws(self, *, log: bool = False) -> Floats:
        """One stationary law for each recurrent class, as rows. Every stationary law is a mixture of them."""
        # A dense solve that succeeds has also shown that the chain is irreducible.
        law = (
            dense_log_law(self._matrix.copy())
            if isinstance(self._matrix, np.ndarray) and self.size > 1
            else None
        )
        if law is not None:
            laws = law[None]
        else:
            classes = self._graph.recurrent_classes()
            laws = np.full((len(classes), self.size), -np.inf)
            for row, members in zip(laws, classes, strict=True):
                row[members] = log_law(self._graph.within(members))
        return laws if log else np.exp(laws)

    def stationary(self, *, log: bool = False) -> Floats:
        """The stationary law, with a small relative error in every entry.

        With ``log``, natural logarithms are returned, which also hold entries below 1e-308. Raises
        `NotUniqueError` if there are several laws.
        """
        if sparse.issparse(self._matrix):
            self._require_one_class(len(self._graph.recurrent_classes()))
        laws = self.stationary_laws(log=log)
        self._require_one_class(len(laws))
        return laws[0]  # type: ignore[no-any-return]

    def _require_one_class(self, count: int) -> None:
        if count > 1:
            raise NotUniqueError(
                f"The stationary law is not unique: the chain has {count:,} recurrent classes. "
                "stationary_laws() gives one for each."
            )

    def hitting_time(self, start: int, targets: int | Sequence[int]) -> float:
        """The expected steps from ``start`` until any of ``targets``, or inf if they may never be reached."""
        start = whole_number("start", start, 0, self.size - 1)
        goals = [whole_number("A target", target, 0, self.size - 1) for target in np.ravel(targets)]
        if start in goals:
            return 0.0
        with np.errstate(over="ignore"):
            return float(np.exp(log_mean_steps(self._graph, start, np.isin(self._graph.target, goals))))


@dataclass(frozen=True)
class ResistanceStability:
    """What `stability_from_resistances` finds."""

    #: The states of least potential.
    stable: list[int]
    #: The resistance of the cheapest tree into each state.
    potential: Floats
    #: A cheapest tree into the first stable state.
    tree: Tree
    #: The limit law. Resistances alone fix it only if one state is stable, so it may be None.
    limit: Floats | None


def stability_from_resistances(
    resistances: ArrayLike, coefficients: ArrayLike | None = None
) -> ResistanceStability:
    """Stochastic stability of a chain that moves from i to j with probability near c_ij · ε^r_ij.

    Use inf for a move that cannot happen. The diagonal is ignored.
    """
    from tremble.exact.weights import limit_weights

    try:
        cost = np.array(resistances, dtype=np.float64)
    except (TypeError, ValueError):
        raise TrembleError("resistances must be a square matrix of numbers.") from None
    _require_square("resistances", cost.shape)
    if len(cost) > MOST_CLASSES:
        raise TooLargeError(f"There are {len(cost):,} states, and the limit is {MOST_CLASSES:,}.")
    np.fill_diagonal(cost, np.inf)
    for row, column in np.argwhere(~(cost >= 0))[:1]:
        raise TrembleError(
            f"A resistance must be at least 0, or inf, but row {row}, column {column} is {cost[row, column]}."
        )
    scale = np.ones(cost.shape) if coefficients is None else finite_array("coefficients", coefficients)
    moves = np.nonzero(np.isfinite(cost))
    if scale.shape != cost.shape or (scale[moves] <= 0).any():
        raise TrembleError(
            "coefficients must have the resistances' shape, and be positive where a move can happen."
        )
    graph = Graph(len(cost), moves[0], moves[1], np.log(scale[moves]))
    members, *others = graph.recurrent_classes()
    if others:
        raise NotUniqueError(
            f"These resistances leave {1 + len(others)} recurrent classes, which never meet."
        )
    # A transient state roots no tree. Dear moves into such states let one contraction serve all the others.
    dear = 2 * len(cost) * cost[moves].max(initial=1.0) + 1
    padded, transient = cost.copy(), ~np.isin(np.arange(len(cost)), members)
    padded[members[0], transient] = dear
    trees, logs = limit_weights(padded, np.log(np.where(np.isfinite(cost), scale, 1)))
    stable = np.flatnonzero(logs > -np.inf).tolist()
    steps = [Step(i, j, float(cost[i, j])) for i, j in trees.tree(stable[0])]
    limit = np.exp(logs) if coefficients is not None or len(stable) == 1 else None
    return ResistanceStability(
        stable, np.where(transient, np.inf, trees.potentials), Tree(stable[0], steps), limit
    )
