"""What may become of one player in each situation, on counts. Each situation is followed only once."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tremble.arrays import Floats, Ints, members_by_label
from tremble.exact.chain.numbering import Growing, Numbering, RowNumbering, distinct, distinct_rows
from tremble.exact.counting.factors import Factors
from tremble.exact.counting.model import CountModel
from tremble.exact.counting.peers import peers_seen
from tremble.games.crowd_payoffs import Paymaster
from tremble.model.branches import Branch, respond
from tremble.model.player import PlainPlayer, State

_MOST_STANDINGS = 50_000


@dataclass(frozen=True)
class Standing:
    """All that there is to one player at some moment of a step. Players are counted by this."""

    party: int
    state: State
    #: Whether it was drawn to revise.
    drawn: bool = False
    #: The action that it is playing, or −1 between steps.
    action: int = -1


class Lotteries:
    """A lottery lists the standings that may be reached, each with the factor of its chance.

    Lottery 0 is nobody's. Players who face the same chances get the same lottery, so that they can be
    divided as one.
    """

    def __init__(self, model: CountModel, symbolic: bool, *, ranked: bool = False) -> None:
        """If ``ranked``, each factor's `powers` is known, and a lottery ends with a branch of power 0."""
        self._model, self._ranked, census = model, ranked, model.census
        self.factors, self.powers = Factors(int(census.crowd.actions.max())), Growing(np.float64)
        self.standings = Numbering(Standing(-1, ()))
        #: The counts of each choice that have been played.
        self.outcomes = RowNumbering()
        #: Where each lottery's branches start, and how many it has.
        self.first, self.widths = Growing(np.int64), Growing(np.int64)
        self.standing, self.factor = Growing(np.int64), Growing(np.int64)
        self._players = [
            PlainPlayer(party.learner.spec, int(width), model.parameters(number, symbolic))
            for number, (party, width) in enumerate(zip(census.parties, np.diff(census.first), strict=True))
        ]
        self._paymaster = Paymaster(census.crowd)
        self._situations = {phase: Numbering[int]() for phase in ("start", "act", "learn", "settle")}
        self._lotteries = {phase: Growing(np.int64) for phase in self._situations}
        self._add_certain(np.zeros(1, np.int64))
        self._rank()

    def blank(self, party: int, action: int = -1) -> int:
        return self.standings(Standing(party, self._players[party].blank, action=action))

    def changed(self, standings: Ints, **changes: Any) -> Ints:
        own, place = distinct(standings)
        return np.array([self.standings(replace(self.standings.items[k], **changes)) for k in own])[place]

    def of(self, phase: str, standings: Ints, outcomes: Ints | int = 0) -> Ints:
        """The lottery of each standing, where these outcomes were played."""
        example, kind = distinct_rows([standings, np.broadcast_to(outcomes, standings.shape)])
        keys = (standings + (np.asarray(outcomes) << 32))[example]
        known, numbers = len(self._lotteries[phase]), self._situations[phase].many(keys.tolist())
        if (new := keys[numbers >= known]).size:
            self._lotteries[phase].extend(self._make(phase, new % 2**32, new >> 32))
        return self._lotteries[phase].values[numbers][kind]

    def _make(self, phase: str, standings: Ints, outcomes: Ints) -> Ints:
        census = self._model.census
        learns = phase in ("learn", "settle")
        played, outcome_of = distinct(outcomes)
        if learns:
            counts = census.by_option(self.outcomes.rows(played.tolist(), census.first[-1]))
            payoffs = self._paymaster(counts)
        found = []
        own, place = distinct(standings)
        for number, situations in zip(own.tolist(), members_by_label(place), strict=True):
            standing = self.standings.items[number]
            player = self._players[standing.party]
            if learns:
                at = outcome_of[situations]
                branches = self._learned(phase, standing, counts[at], payoffs[at])
            else:
                branches = respond(player, phase, standing.state, standing.drawn)
            for each in branches:
                after = Standing(standing.party, each.state)
                if phase == "act":
                    after = Standing(standing.party, each.state, standing.drawn, int(each.result))
                found.append(
                    each._replace(result=self.standings(after), situations=situations[each.situations])
                )
            if len(self.standings.items) > _MOST_STANDINGS:
                raise self._model.too_large(f"gives its players over {_MOST_STANDINGS:,} different states")
        return self._gathered(found, len(standings))

    def _learned(self, phase: str, standing: Standing, counts: Ints, payoffs: Floats) -> list[Branch]:
        """The branches of ``learn`` or ``settle``, joined with the peer that is seen. Rows are situations."""
        census = self._model.census
        player = self._players[standing.party]
        party = census.parties[standing.party]
        option = census.crowd.first[party.kind] + standing.action
        revising = standing.drawn or not player.spec.drawn
        own = party.learner.sensor.scaled(payoffs[:, option, : player.actions]).T
        return [
            each._replace(situations=peer.rows[each.situations], log=each.log + peer.log[each.situations])
            for peer in peers_seen(census, party, option, revising, counts, payoffs)
            for each in respond(
                player, phase, standing.state, revising, standing.action, own[:, peer.rows], peer.fields
            )
        ]

    def _gathered(self, found: list[Branch], count: int) -> Ints:
        """The lotteries of ``count`` situations, from branches whose results are the standings reached.

        A path is one branch in one of its situations.
        """
        lengths = [len(each.situations) for each in found]
        situation = np.concatenate([each.situations for each in found])
        result = np.repeat([each.result for each in found], lengths)
        any_result = np.empty(count, np.int64)
        any_result[situation] = result
        uncertain = np.zeros(count, np.bool_)
        uncertain[situation[result != any_result[situation]]] = True
        lotteries = np.empty(count, np.int64)
        certain, place = distinct(any_result[~uncertain])
        lotteries[~uncertain] = self._add_certain(certain) + place
        if not uncertain.any():
            return lotteries

        formula = np.repeat([self.factors.formulas(each.probability) for each in found], lengths)
        log = np.concatenate([each.log for each in found])
        has_logits = np.repeat([bool(each.logits) for each in found], lengths)
        paths = np.flatnonzero(uncertain[situation])
        # Situations whose paths are alike share a lottery. A path with a logit is like no other.
        _, log_number = np.unique(log[paths], return_inverse=True)
        logit_number = (paths + 1) * has_logits[paths]
        _, kind_of_path = distinct_rows([result[paths], formula[paths], log_number, logit_number])
        situations, owner = distinct(situation[paths])
        examples, lottery_of = distinct_rows(_listed(owner, kind_of_path + 1).T)
        lotteries[situations] = len(self.first) + lottery_of

        # Each lottery is made from one of its situations. Paths to one standing add up to one entry.
        in_example = examples[lottery_of[owner]] == owner
        paths = paths[in_example]
        lottery = lottery_of[owner[in_example]]
        entries, entry_of = distinct_rows([lottery, result[paths]])
        order = np.argsort(entry_of, kind="stable")
        first_factor = self.factors.add(entry_of[order], formula[paths[order]], log[paths[order]])
        factors = first_factor + np.arange(len(entries))
        self._add_logits(found, lengths, paths[order])
        self._rank()
        if self._ranked:
            dearest_first = np.lexsort((-self.powers.values[factors], lottery[entries]))
            entries = entries[dearest_first]
            factors = factors[dearest_first]
        self._add(np.bincount(lottery[entries]), result[paths[entries]], factors)
        return lotteries

    def _add_logits(self, found: list[Branch], lengths: list[int], kept: Ints) -> None:
        if not any(path.logits for path in found):
            return
        from_last, parts = np.zeros(sum(lengths), np.int64), []
        from_last[kept] = np.arange(-len(kept), 0)
        for path, places in zip(found, np.split(from_last, np.cumsum(lengths)[:-1]), strict=True):
            for logit in path.logits:
                gaps = np.full((np.count_nonzero(places), self.factors.width), -np.inf)
                gaps[:, : logit.gaps.shape[1]] = np.roll(logit.gaps[places < 0], -logit.chosen, axis=1)
                temperature = np.full(len(gaps), self.factors.temperatures(logit.temperature))
                parts.append((places[places < 0], temperature, gaps))
        places, temperature, gaps = map(np.concatenate, zip(*parts, strict=True))
        order = np.argsort(places, kind="stable")
        self.factors.add_logits(places[order], temperature[order], gaps[order])

    def _rank(self) -> None:
        if self._ranked:
            self.powers.extend(self.factors.leading_terms(self._model, len(self.powers))[1])

    def _add_certain(self, standings: Ints) -> int:
        first = len(self.first)
        self._add(np.ones_like(standings), standings, np.zeros_like(standings))
        return first

    def _add(self, widths: Ints, standings: Ints, factors: Ints) -> None:
        self.first.extend(len(self.standing) + np.cumsum(widths) - widths)
        self.widths.extend(widths)
        self.standing.extend(standings)
        self.factor.extend(factors)


def _listed(owner: Ints, values: Ints) -> Ints:
    """Each owner's values as a sorted row, padded with zeros."""
    order, counts = np.lexsort((values, owner)), np.bincount(owner)
    rows = np.zeros((len(counts), counts.max()), np.int64)
    rows[owner[order], np.arange(len(order)) - np.repeat(np.cumsum(counts) - counts, counts)] = values[order]
    return rows
