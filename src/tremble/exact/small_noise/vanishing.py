"""Stochastic stability of a finite rule: its stationary law as the noise vanishes, with no small ε tried."""

from functools import cached_property

import numpy as np

from tremble.arrays import Bools, Floats
from tremble.exact.answers import RecurrentClass, Step, Tree
from tremble.exact.chain.rule_chain import RuleChain
from tremble.exact.fixed_chain import classes_from_start, not_unique, played_by
from tremble.exact.markov.graph import Graph, log_sums
from tremble.exact.outcomes import Counts, distinguished
from tremble.exact.progress import reporting
from tremble.exact.small_noise.answer import Stability
from tremble.exact.small_noise.collapse import Collapsed
from tremble.exact.small_noise.weights import TIE_SHARE, limit_weights
from tremble.games.base import Profile
from tremble.limits import SIMULATE_INSTEAD, require_memory


class Limit:
    """The limit of a chain. Arrays over states cover its one recurrent class, ``states``."""

    def __init__(self, process: RuleChain) -> None:
        self.process, self.outcomes = process, process.outcomes
        require_memory(150.0 * len(process.source), "This chain's stable set", SIMULATE_INSTEAD)
        self._status = f"Finding where {process.size:,} states lead without noise"
        with reporting(lambda: self._status):
            self._solve(process)

    def _solve(self, process: RuleChain) -> None:
        logs, powers = process.leading_terms()
        whole = Graph(process.size, process.source, process.target, logs)
        self.states, *others = classes_from_start(whole.where(logs > -np.inf))
        if others:
            raise not_unique(process.model, 1 + len(others))
        kept = np.isin(process.source, self.states) & (logs > -np.inf)
        self.graph = whole.where(kept).within(self.states)
        self.powers, self.profile = powers[kept], process.profile[kept]
        self.collapsed = collapsed = Collapsed(self.graph, self.powers)

        count = len(collapsed.classes)
        self.log_coefficients, self.resistances = np.empty((2, count, count))
        for origin in range(count):
            self._status = f"Finding the cheapest ways out of class {origin + 1:,} of {count:,}"
            self.log_coefficients[origin], self.resistances[origin] = collapsed.moves(origin)
        self._trees, self.log_weights = limit_weights(self.resistances, self.log_coefficients)
        self.potentials = self._trees.potentials

    def log_state_law(self) -> Floats:
        """The limit law over all the states of the process."""
        law = np.full(self.process.size, -np.inf)
        law[self.states] = self.log_weights[self.collapsed.class_of] + self.collapsed.log_share
        return law

    @cached_property
    def _resting(self) -> Bools:
        """The transitions that a class makes without noise."""
        return np.asarray((self.powers == 0) & (self.collapsed.class_of[self.graph.source] >= 0))

    def answer(self) -> Stability:
        outcomes, resting = self.outcomes, self._resting
        source, played = self.graph.source[resting], self.profile[resting]
        flows = self.log_state_law()[self.states][source] + self.graph.log[resting]
        shares, potentials = log_sums(played, flows, len(outcomes)), np.full(len(outcomes), np.inf)
        np.minimum.at(potentials, played, self.potentials[self.collapsed.class_of[source]])
        indices = played_by(self.collapsed.class_of[source], played, len(outcomes))
        plays = list(map(outcomes.at, indices))
        order = sorted(range(len(plays)), key=lambda k: (len(plays[k]), plays[k], self.potentials[k]))
        labels, weights = distinguished([outcomes.text(indices[k]) for k in order]), np.exp(self.log_weights)
        counted = ", on the counts of interchangeable players" if isinstance(outcomes, Counts) else ""
        return Stability(
            outcomes=outcomes,
            stable_outcomes=np.flatnonzero(shares > -np.inf),
            log_shares=shares,
            potentials=potentials,
            classes=[
                RecurrentClass(label, plays[k], float(self.potentials[k]), float(weights[k]))
                for label, k in zip(labels, order, strict=True)
            ],
            class_resistances=self.resistances[np.ix_(order, order)],
            tree=self._tree(order, plays),
            method=(
                f"exact{counted}, from leading terms as ε → 0, where {self.process.model.path().words}; "
                f"resistances closer than {TIE_SHARE:g} of their size count as equal"
            ),
            notes=list(self.process.model.notes),
        )

    def _tree(self, order: list[int], plays: list[list[Profile]]) -> Tree:
        root = int(np.round(self.log_weights[order], 9).argmax())
        arrivals = np.argsort(self.graph.target, kind="stable")
        first = np.searchsorted(self.graph.target[arrivals], np.arange(self.graph.size + 1))

        def route(origin: int, destination: int) -> list[Profile]:
            played, allowed = [], self.collapsed.classes[origin]
            for state in self.collapsed.route(origin, destination, self.resistances[origin, destination]):
                edges = arrivals[first[state] : first[state + 1]]
                edges = edges[np.isin(self.graph.source[edges], allowed)]
                played.append(self.profile[edges[self.powers[edges].argmin()]])
                allowed = np.array([state])
            route = self.outcomes.at(played)
            # A rule that chooses while it learns plays each choice one step later.
            if route[-1] not in plays[destination]:
                resting = np.flatnonzero((self.graph.source == state) & (self.powers == 0))
                route += self.outcomes.at(self.profile[resting[:1]])
            return route[1:] if len(route) > 1 and plays[origin] == route[:1] else route

        place = np.argsort(order).tolist()
        steps = [
            Step(place[i], place[j], float(self.resistances[i, j]), route(i, j))
            for i, j in self._trees.tree(order[root])
        ]
        return Tree(root, sorted(steps, key=lambda step: step.source))
