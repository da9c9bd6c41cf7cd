"""The expected change of the players' mixed strategies in one step."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from tremble.arrays import Floats, Ints
from tremble.errors import TooLargeError, TrembleError
from tremble.exact.dynamics.payoffs import MOST_PROFILES, mean_payoffs
from tremble.games import Game, Population
from tremble.model.binding import bind, each_player
from tremble.model.branches import Branch, respond
from tremble.model.census import parties_of
from tremble.model.measurement import Rescale
from tremble.model.player import PlainPlayer, PlayerSpec
from tremble.model.symbols import number_of
from tremble.rules.contract import Rule, Vector
from tremble.rules.groups import Rules, rules_in

_FIRST_STEP = {"step": 0}


def require_strategy(rule: Rule) -> None:
    """Refuse a rule unless its whole state is a mixed strategy."""
    spec, recorded = PlayerSpec(rule), rule.state.get("strategy") == Vector()
    if others := [name for name in rule.state if name != "strategy" or not recorded]:
        keeps = "also keeps" if recorded else "keeps"
        raise TrembleError(
            "Mean dynamics need a finite rule, or one whose whole state is its strategy, such as "
            f"reward-inaction. But {rule.name} {keeps} {', '.join(others)}. Simulate it, "
            f"with record='{'strategies' if recorded else 'actions'}'."
        )
    if spec.observations or spec.drawn or list(spec.state) != ["strategy"]:
        raise TrembleError(f"A drift of strategies needs {rule.name} to see no peer, and all to revise.")


class StrategyDrift:
    """For rules whose whole state is a mixed strategy, at step 0.

    In a population, all hold one strategy, and are so many that each is paid its mean.
    """

    def __init__(self, game: Game, rule: Rules, rescale: Rescale) -> None:
        for each in rules_in(rule):
            require_strategy(each)
        if isinstance(game.original, Population) and (crowd := game.crowd()):
            self._learners = [party.learner for party in parties_of(game, crowd, rule, 1, rescale)[1]]
            if len(self._learners) > len(crowd.sizes):
                raise TrembleError("Mean dynamics need one rule for each population.")
            paid, words = mean_payoffs(game, crowd)
            self._prospects = partial(_in_populations, paid, crowd.first[1:-1])
            #: One player for each strategy.
            self.players: list[int] = crowd.examples.tolist()
            self.method = f"the expected change in one step of a large population's strategy, with {words}"
        elif game.has_at_most(MOST_PROFILES):
            self._learners = each_player(bind(game, rule, 1, rescale=rescale))
            self._prospects = partial(_in_table, game.table().payoffs)
            self.players = list(range(game.players))
            self.method = "the exact expected change in one step, which small steps follow"
        else:
            raise TooLargeError(
                f"The drift of strategies sums over all profiles, at most {MOST_PROFILES:,}. Simulate it, "
                "with record='strategies'."
            )
        self._players = [
            PlainPlayer(learner.spec, len(game.labels(player)), learner.parameters_at(0))
            for player, learner in zip(self.players, self._learners, strict=True)
        ]

    def __call__(self, strategies: list[Floats]) -> list[Floats]:
        acted = [
            respond(player, "act", (tuple(strategy.tolist()),), seen=_FIRST_STEP)
            for player, strategy in zip(self._players, strategies, strict=True)
        ]
        played = [np.zeros(len(strategy)) for strategy in strategies]
        for chances, branches in zip(played, acted, strict=True):
            for each in branches:
                chances[each.result] += number_of(each.probability)
        return [
            self._change(number, strategies[number], acted[number], *prospect)
            for number, prospect in enumerate(self._prospects(played))
        ]

    def payoffs(self, strategies: list[Floats]) -> Floats:
        """What each action of each player pays on average."""
        return np.concatenate([paid @ others for paid, others in self._prospects(strategies)])

    def _change(
        self, number: int, strategy: Floats, acted: list[Branch], paid: Floats, others: Floats
    ) -> Floats:
        player = self._players[number]
        payoffs = self._learners[number].sensor.scaled(paid)
        change = np.zeros(len(strategy))
        for act in acted:
            visible = payoffs.T if player.spec.informed else payoffs[act.result]
            _, examples, place = np.unique(visible, return_index=True, return_inverse=True, axis=0)
            weights = number_of(act.probability) * np.bincount(place.ravel(), others)
            for row, weight in zip(payoffs.T[examples].tolist(), weights, strict=True):
                for each in respond(player, "learn", act.state, True, act.result, row, _FIRST_STEP):
                    change += weight * number_of(each.probability) * (each.state[0] - strategy)
        return change


def _in_table(payoffs: Floats, played: list[Any]) -> Iterator[tuple[Floats, Floats]]:
    """For each player, its payoffs as (own action, the others' profile), and the chance of each profile."""
    for player, own in enumerate(played):
        others: Any = np.ones(1)
        for chances in (*played[:player], *played[player + 1 :]):
            others = np.outer(others, chances).ravel()
        yield np.moveaxis(payoffs[..., player], player, 0).reshape(len(own), -1), others


def _in_populations(
    paid: Callable[[Floats], Floats], cuts: Ints, played: list[Any]
) -> Iterator[tuple[Floats, Floats]]:
    """The same, where the others' play is certain."""
    for own in np.split(paid(np.concatenate(played)), cuts):
        yield own[:, None], np.ones(1)
