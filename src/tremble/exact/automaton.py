"""Where the perturbed automaton settles.

As exploration vanishes, play hops between pure profiles by one tremble at a time: the chain P̂. As the step
size then vanishes, the stable profiles are the roots of the cheapest trees under the resistance R.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import xarray as xr
from scipy import sparse

from tremble.arrays import Floats, Ints
from tremble.errors import TooLargeError, TrembleError
from tremble.exact.adoption import adoption_probability, adoption_resistance
from tremble.exact.answers import RecurrentClass, Step, Tree, over_profiles, profiles_at, profiles_text
from tremble.exact.chain.model import Model
from tremble.exact.chain.sizes import MOST_CLASSES
from tremble.exact.markov.arborescences import Arborescences
from tremble.exact.markov.elimination import log_law
from tremble.exact.markov.graph import Graph
from tremble.exact.outcomes import Profiles
from tremble.exact.small_noise.answer import Stability
from tremble.exact.small_noise.weights import TIE_SHARE
from tremble.games import Game, Table
from tremble.games.base import Profile
from tremble.games.table import unilateral_moves
from tremble.limits import SIMULATE_INSTEAD, count_text
from tremble.model.measurement import Rescale
from tremble.rules.groups import Rules
from tremble.rules.schedules import FLAT


@dataclass(frozen=True, repr=False, kw_only=True)
class AutomatonStability(Stability):
    """``limit`` is the law of P̂ at the rule's step size. ``stable`` is for a vanishing step size."""

    #: P̂ as a sparse matrix over profiles in row-major order.
    transitions: Any
    #: True if different trees tie at a positive R. Then ``stable`` holds candidates, and ``limit`` is finer.
    candidates: bool
    #: What Chasparis 2019 predicts, and its δ-resistance trees times the step size.
    published_stable: list[Profile]
    published_potential: xr.DataArray
    published_tree: Tree
    #: What that work's criterion for symmetric 2×2 games selects, if it applies and decides.
    criterion: Profile | None
    #: Whether those predictions agree with ``stable``, in a sentence.
    comparison: str

    limit_words = "at this step size"

    _fields = (
        *Stability._fields,
        "candidates",
        "published_stable",
        "criterion",
        "comparison",
        "published_potential",
    )

    def remarks(self) -> list[str]:
        return [self.comparison]

    def other_potentials(self) -> dict[str, xr.DataArray]:
        return {"Published δ-resistance × step size": self.published_potential}


def _symmetric_criterion(game: Table) -> Profile | None:
    """The claim of Chasparis 2019 for symmetric [[a, b], [c, d]] with a > c > 0, d > b > 0 and a > d."""
    if game.actions != (2, 2) or not np.array_equal(game.payoffs[..., 0], game.payoffs[..., 1].T):
        return None
    row = game.payoffs[..., 0]
    best = int(row[1, 1] > row[0, 0])
    (a, b), (c, d) = row[::-1, ::-1] if best else row
    if not (a > c > 0 and d > b > 0 and a > d):
        return None
    return (1 - best, 1 - best) if a - c < d - b else (best, best) if c <= b else None


def automaton_stability(game: Game, rule: Rules, rescale: Rescale = False) -> AutomatonStability:
    if not game.has_at_most(MOST_CLASSES):
        raise TooLargeError(
            f"{game.name} has {count_text(game.log10_profiles)} profiles, and the limit for the automaton's "
            f"analysis is {MOST_CLASSES:,}. {SIMULATE_INSTEAD}"
        )
    model = Model(game, rule, rescale, finite=False)
    game, size = model.game, len(model.payoffs)
    if model.payoffs.min() <= 0:
        raise TrembleError(
            "The automaton's analysis needs payoffs above 0, since a zero payoff reinforces nothing. Add a "
            "constant, or pass rescale=(low, high) with low below the least payoff. Either changes the "
            "answer. Simulation takes zeros."
        )
    steps, trembles = _rates(model)
    source, target, mover = unilateral_moves(game.actions)
    old, new = model.payoffs[source, mover], model.payoffs[target, mover]
    logs = adoption_probability(old, new, steps[mover], log=True) + np.log(trembles / game.actions)[mover]
    log_shares = log_law(Graph(size, source, target, logs))
    law = np.exp(log_shares)
    transitions = sparse.csr_array((np.exp(logs), (source, target)), shape=(size, size))

    slowness = steps.max() / steps[mover]
    true = _Trees(size, source, target, adoption_resistance(old, new) * slowness, old == new)
    published = _Trees(size, source, target, slowness / new, np.zeros(len(new)))
    stable, candidates = true.finest_roots()
    criterion = (
        _symmetric_criterion(Table(model.payoffs.reshape(game.payoffs.shape))) if np.ptp(steps) == 0 else None
    )
    profiles = profiles_at(game, np.arange(size))
    method = (
        "as exploration → 0: the law is exact, up to rounding, at the rule's step size; the stable set is "
        f"for step size → 0, from the resistance R, with totals closer than {TIE_SHARE:g} of their size "
        "counted as equal"
    )
    tie = (
        "Different trees tie at a positive resistance, so these are candidates. The law at the step size "
        "is finer."
    )
    chosen, predicted = [profiles[k] for k in stable], [profiles[k] for k in published.roots]
    approximation = "published approximation (δ-resistance × step size)"
    return AutomatonStability(
        outcomes=Profiles(game),
        stable_outcomes=np.array(stable),
        log_shares=log_shares,
        potentials=true.potentials,
        class_resistances=true.resistance,
        classes=[
            RecurrentClass(game.profile_text(profile), [profile], float(potential), float(share))
            for profile, potential, share in zip(profiles, true.potentials, law, strict=True)
        ],
        tree=true.tree(max(stable, key=law.__getitem__)),
        method=method,
        notes=[*model.notes, tie] if candidates else model.notes,
        transitions=transitions + sparse.diags_array(1 - transitions.sum(axis=1)),
        candidates=candidates,
        published_stable=predicted,
        published_potential=over_profiles(game, published.potentials, "potential", approximation),
        published_tree=published.tree(published.roots[0]),
        criterion=criterion,
        comparison=_comparison(game, chosen, predicted, criterion),
    )


def _rates(model: Model) -> tuple[Floats, Floats]:
    """Each player's step size, and its share of the trembles."""
    path = model.path().rates
    terms = [(path["exploration", player].terms or [(0, 0)])[0] for player in range(model.game.players)]
    if any(power != 1 for power, _ in terms):
        raise TrembleError(
            "The automaton's analysis needs every player's exploration to be positive and to vanish at one "
            "rate."
        )
    trembles = np.array([coefficient for _, coefficient in terms])
    steps = np.array([learner.values["step_size"].terms[FLAT] for learner in model.learners])
    return steps, trembles / trembles.sum()


class _Trees:
    """Cheapest trees, compared by resistance and then by the number of moves between equal payoffs."""

    def __init__(self, size: int, source: Ints, target: Ints, resistance: Floats, level: Any) -> None:
        self.resistance = np.full((size, size), np.inf)
        self.resistance[source, target] = resistance
        # Whole numbers add exactly, so that rounding never decides between trees made of the same moves.
        unit = resistance.max(initial=0) * size / 2**52 or 1.0
        cost = np.full((size, size), np.inf, dtype=np.complex128)
        cost[source, target] = np.ceil(resistance / unit) + 1j * level
        self._trees = Arborescences(cost)
        self.potentials, self._levels = self._trees.potentials.real * unit, self._trees.potentials.imag
        lowest = self.potentials.min()
        slack = max(TIE_SHARE * lowest, size * unit) if lowest else 0.0
        self.roots = np.flatnonzero(self.potentials <= lowest + slack).tolist()

    def tree(self, root: int) -> Tree:
        return Tree(root, [Step(i, j, float(self.resistance[i, j])) for i, j in self._trees.tree(root)])

    def finest_roots(self) -> tuple[list[int], bool]:
        """The stable roots, and whether they are only candidates."""
        # A power of the step size decides only between trees whose losing moves are the same.
        alike: dict[tuple[float, ...], list[int]] = {}
        for root in self.roots:
            steps = self.tree(root).steps if self.potentials[root] else []
            losing = sorted(step.resistance for step in steps if step.resistance)
            alike.setdefault(tuple(losing), []).append(root)
        roots: list[int] = []
        for group in alike.values():
            fewest = self._levels[group].min()
            roots += [root for root in group if self._levels[root] == fewest]
        roots.sort()
        return roots, len(roots) > 1 and bool(self.potentials.min() > 0)


def _comparison(
    game: Table, stable: list[Profile], predicted: list[Profile], criterion: Profile | None
) -> str:
    named = partial(profiles_text, game)
    sentence = "The δ-resistance of Chasparis 2019 gives the same answer."
    if predicted != stable:
        sentence = (
            f"The δ-resistance of Chasparis 2019 predicts {named(predicted)}, but the stable set is "
            f"{named(stable)}: δ-resistance prices only an unbroken run of the new action, and ignores the "
            "old payoff."
        )
    if criterion is not None:
        verdict = "agrees" if [criterion] == stable else "differs"
        sentence += f" That work's 2×2 criterion selects {named([criterion])}, which {verdict}."
    return sentence
