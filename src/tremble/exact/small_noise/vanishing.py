"""Stochastic stability of a finite rule: its stationary law as the noise vanishes, with no small ε tried."""

import numpy as np

from tremble.arrays import Floats
from tremble.exact.answers import RecurrentClass, Step, Tree
from tremble.exact.chain.rule_chain import RuleChain
from tremble.exact.fixed_chain import classes_from_start, not_unique
from tremble.exact.markov.graph import log_sums
from tremble.exact.outcomes import Counts, distinguished
from tremble.exact.progress import reporting
from tremble.exact.small_noise.answer import Stability
from tremble.exact.small_noise.collapse import Collapsed, Perturbed
from tremble.exact.small_noise.weights import TIE_SHARE, limit_weights
from tremble.games.base import Profile
from tremble.limits import SIMULATE_INSTEAD, require_memory


class Limit:
    """The limit of a chain. Arrays over states cover its one recurrent class, ``states``."""

    def __init__(self, process: RuleChain) -> None:
        self.process = process
        self.outcomes = process.outcomes
        require_memory(150.0 * len(process.source), "This chain's stable set", SIMULATE_INSTEAD)
        with reporting(lambda: f"Finding where {process.size:,} states lead without noise"):
            whole = Perturbed.of(process)
            self.states, *others = classes_from_start(whole.graph)
            if others:
                raise not_unique(process.model, 1 + len(others))
            self.collapsed = Collapsed(whole.within(self.states))
        log_coefficients, self.resistances = self.collapsed.moves()
        with reporting(lambda: f"Weighing {len(self.resistances):,} classes"):
            self._trees, self.log_weights = limit_weights(self.resistances, log_coefficients)
        self.potentials = self._trees.potentials

    def log_state_law(self) -> Floats:
        """The limit law over all the states of the process."""
        law = np.full(self.process.size, -np.inf)
        law[self.states] = self.log_weights[self.collapsed.class_of] + self.collapsed.log_share
        return law

    def answer(self) -> Stability:
        outcomes = self.outcomes
        collapsed = self.collapsed
        staying = collapsed.chain.graph.where(collapsed.staying)
        played = collapsed.chain.played[collapsed.staying]
        flows = self.log_state_law()[self.states][staying.source] + staying.log
        shares = log_sums(played, flows, len(outcomes))
        potentials = np.full(len(outcomes), np.inf)
        np.minimum.at(potentials, played, self.potentials[collapsed.class_of[staying.source]])
        indices = collapsed.plays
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
        chain = self.collapsed.chain
        arrivals = np.argsort(chain.graph.target, kind="stable")
        first = np.searchsorted(chain.graph.target[arrivals], np.arange(chain.graph.size + 1))

        def route(origin: int, destination: int) -> list[Profile]:
            played, allowed = [], self.collapsed.classes[origin]
            for state in self.collapsed.route(origin, destination, self.resistances[origin, destination]):
                edges = arrivals[first[state] : first[state + 1]]
                edges = edges[np.isin(chain.graph.source[edges], allowed)]
                played.append(chain.played[edges[chain.powers[edges].argmin()]])
                allowed = np.array([state])
            route = self.outcomes.at(played)
            # A rule that chooses while it learns plays each choice one step later.
            if route[-1] not in plays[destination]:
                resting = np.flatnonzero((chain.graph.source == state) & (chain.powers == 0))
                route += self.outcomes.at(chain.played[resting[:1]])
            return route[1:] if len(route) > 1 and plays[origin] == route[:1] else route

        place = np.argsort(order).tolist()
        steps = [
            Step(place[i], place[j], float(self.resistances[i, j]), route(i, j))
            for i, j in self._trees.tree(order[root])
        ]
        return Tree(root, sorted(steps, key=lambda step: step.source))
