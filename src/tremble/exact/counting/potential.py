"""The stable set of a logit rule in a potential game, with no chain.

Its law is in proportion to exp(potential / temperature), so the limit is even over the profiles of highest
potential. Those are found by adding up the movers' gains on the way to every count.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import special
from scipy.sparse import csgraph
from scipy.spatial import distance

from tremble.arrays import Floats, Ints, members_by_label
from tremble.exact.answers import RecurrentClass, Tree
from tremble.exact.chain.known_shapes import shape_of
from tremble.exact.chain.sizes import MOST_CLASSES
from tremble.exact.counting.model import CountModel
from tremble.exact.outcomes import Counts, distinguished
from tremble.exact.progress import reporting
from tremble.exact.small_noise.answer import Stability
from tremble.games.crowd_payoffs import Paymaster

_MOST_COUNTS, _MOST_PAYOFFS, _ROWS_AT_ONCE = 2e7, 1e9, 2**15
#: Potentials that differ by less than this share of their terms are equal.
_ROUNDING = 1e-13


class _Reached(NamedTuple):
    #: As (row, choice).
    counts: Ints
    #: Bounds on the potential.
    low: Floats
    high: Floats

    def at(self, rows: Ints) -> "_Reached":
        return _Reached(self.counts[rows], self.low[rows], self.high[rows])


def potential_stability(model: CountModel) -> Stability | None:
    """None if the rule or the game is of another kind, or there are too many counts."""
    census = model.census
    alike = len(set(model.rates.values())) == len({each.sensor for each in model.learners}) == 1
    logit = alike and all(shape_of(each.rule).gibbs for each in model.learners)
    most = min(_MOST_COUNTS, _MOST_PAYOFFS / census.first[-1] / census.crowd.actions.max())
    if not logit or model.log10_counts() > np.log10(most) or not model.game.potential_reason():
        return None
    model.require_memory(60.0 * max(party.size for party in census.parties) * census.first[-1] ** 2)
    counts = np.zeros((1, census.first[-1]), np.int64)
    counts[0, census.first[:-1]] = [party.size for party in census.parties]
    start = _Reached(counts, np.zeros(1), np.zeros(1))
    best = start.at(np.arange(0))
    floor = -np.inf
    with reporting(lambda: f"Finding the potential at each of {10 ** model.log10_counts():,.0f} counts"):
        choices = np.flatnonzero(census.action_of).tolist()
        for batch in _spread(model, Paymaster(census.crowd), start, choices):
            floor = max(floor, batch.low.max())
            best = _Reached._make(map(np.concatenate, zip(best, batch, strict=True)))
            best = best.at(np.flatnonzero(best.high >= floor))
            if len(best.counts) > _MOST_COUNTS / 100:
                return None
    # Rounding cannot tell a flat peak from its neighbours, but the payoffs themselves can.
    peaks = np.unique(best.counts[Counts(census, best.counts).gains == 0], axis=0)
    return _even_over(model, peaks) if 0 < len(peaks) <= MOST_CLASSES else None


def _spread(
    model: CountModel, paymaster: Paymaster, reached: _Reached, choices: list[int]
) -> Iterator[_Reached]:
    """Every way to move players to these choices from their parties' first ones, in batches."""
    if not choices:
        yield reached
        return
    census = model.census
    choice, *later = choices
    first = choice - census.action_of[choice]
    move = np.zeros(census.first[-1], np.int64)
    move[[first, choice]] = -1, 1
    sections = 1 + len(reached.counts) * reached.counts[:, first].max() // _ROWS_AT_ONCE
    for rows in np.array_split(np.arange(len(reached.counts)), min(sections, len(reached.counts))):
        part = reached.at(rows)
        movers = part.counts[:, first]
        row, moved = np.nonzero(np.arange(movers.max() + 1) <= movers[:, None])
        counts = part.counts[row] + moved[:, None] * move
        onward = np.flatnonzero(counts[:, first])
        paid = paymaster(census.by_option(counts[onward]))[:, census.option_of[first]]
        before, after = paid[:, 0], paid[:, choice - first]
        # As (gain or its rounding, row, players moved). Each row is summed by itself, to keep its digits.
        steps = np.zeros((2, len(rows), movers.max() + 1))
        steps[:, row[onward], moved[onward] + 1] = after - before, _ROUNDING * (abs(before) + abs(after))
        gain, slack = steps.cumsum(axis=2)[:, row, moved]
        spread = _Reached(counts, part.low[row] + gain - slack, part.high[row] + gain + slack)
        yield from _spread(model, paymaster, spread, later)


def _even_over(model: CountModel, counts: Ints) -> Stability:
    outcomes = Counts(model.census, counts)
    log_profiles = -special.gammaln(counts + 1).sum(axis=1)
    log_shares = special.log_softmax(log_profiles)
    one_move_apart = distance.cdist(counts, counts, "cityblock") == 2
    members = members_by_label(csgraph.connected_components(one_move_apart)[1])
    labels = distinguished([outcomes.text(each) for each in members])
    weights = [float(np.exp(log_shares[each]).sum()) for each in members]
    return Stability(
        outcomes=outcomes,
        stable_outcomes=np.arange(len(counts)),
        log_shares=log_shares,
        potentials=np.zeros(len(counts)),
        classes=[
            RecurrentClass(label, outcomes.at(each), 0.0, weight)
            for label, each, weight in zip(labels, members, weights, strict=True)
        ],
        class_resistances=np.full((len(members),) * 2, np.inf),
        tree=Tree(int(np.argmax(weights)), []),
        method=(
            "exact: the counts of highest potential, since this rule's law is in proportion to "
            f"exp(potential / temperature); potentials closer than {_ROUNDING:g} of their terms tie"
        ),
        notes=list(model.notes),
        whole=False,
    )
