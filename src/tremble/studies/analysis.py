"""Everything exact that can be said of one rule on one game."""

import math
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from tremble.errors import NotUniqueError
from tremble.exact.answers import EXACT, Stability, over_profiles, profiles_text
from tremble.exact.automaton import AutomatonStability, automaton_stability
from tremble.exact.laws import FixedChain
from tremble.exact.model import Model
from tremble.exact.process import Process
from tremble.exact.sizes import require_law, require_limit
from tremble.exact.stable_set import is_automaton
from tremble.exact.structure import Finding, Structure
from tremble.exact.vanishing import Limit
from tremble.games import Game
from tremble.games.base import Profile, require_game
from tremble.report import inspection, terminal
from tremble.report.exact_plots import stability_figure
from tremble.report.page import Caution, Grid, Heading, Page, Picture, yes_no
from tremble.rules import BUILT_IN, BestOfTwo, Rule
from tremble.rules.groups import Rules, as_groups, groups_text
from tremble.rules.sensing import Rescale

_MOST_ROWS = 12
#: Each waiting time solves the chain again, so larger chains leave them to the functions of `tremble.exact`.
_MOST_TIMED_STATES = 2500


@dataclass
class Analysis:
    """Waiting times and shares are natural logarithms, since either may be beyond float64."""

    structure: Structure
    rule: str
    kinds: list[type[Rule]]
    stability: Stability | None = None
    states: int | None = None
    #: The law at the rule's fixed rates, once for each recurrent class.
    log_laws: list[xr.DataArray] = field(default_factory=list)
    log_time_to_equilibrium: float | None = None
    #: For each equilibrium: steps to a first deviation, and to an escape.
    log_escapes: dict[Profile, tuple[float, float]] = field(default_factory=dict)
    likeliest_trees: list[tuple[Profile, ...]] | None = None
    alpha_rank: xr.DataArray | None = None
    notes: list[str] = field(default_factory=list)

    @property
    def game(self) -> Game:
        return self.structure.game

    def _laws(self) -> dict[str, Any]:
        laws: dict[str, Any] = {}
        if self.stability:
            laws[
                "at this step size" if isinstance(self.stability, AutomatonStability) else "as noise vanishes"
            ] = self.stability.limit
        for number, law in enumerate(self.log_laws[:4], 1):
            laws["at this rate" if len(self.log_laws) == 1 else f"in class {number}"] = np.exp(law)
        return laws if self.alpha_rank is None else laws | {"under α-Rank": self.alpha_rank}

    def figure(self) -> Figure:
        return stability_figure(self._laws(), self.stability)

    def theorems(self) -> list[dict[str, Any]]:
        """For this rule, and then each other built-in one, whether its theorem covers the game."""
        mixed = Finding(False, "it needs every player to follow this rule")
        return [
            {
                "rule": kind.name,
                "conclusion": kind.traits.theorem.conclusion,
                "applies": found.holds,
                "evidence": found.evidence,
            }
            for kind in dict.fromkeys([*self.kinds, *BUILT_IN])
            if kind.traits.theorem
            for found in [
                mixed if kind in self.kinds and len(set(self.kinds)) > 1 else self.structure.covers(kind)
            ]
        ]

    def describe(self) -> dict[str, Any]:
        """Plain data, as ``--json`` prints it. A time that is infinite or unknown is null."""
        with np.errstate(over="ignore"):
            data: dict[str, Any] = {
                "game": inspection.game_facts(self.structure),
                "rule": self.rule,
                "states": self.states,
                "stationary": np.exp(self.log_laws[0].values).tolist() if len(self.log_laws) == 1 else None,
                "stationary_laws": [np.exp(law.values).tolist() for law in self.log_laws],
                "time_to_equilibrium": None
                if self.log_time_to_equilibrium is None
                else np.exp(self.log_time_to_equilibrium),
                "escape_times": [
                    {"profile": profile, "first_deviation": np.exp(first), "escape": np.exp(escape)}
                    for profile, (first, escape) in self.log_escapes.items()
                ],
                "likeliest_trees": self.likeliest_trees,
                "alpha_rank": None if self.alpha_rank is None else self.alpha_rank.values.tolist(),
                "theorems": self.theorems(),
                "notes": self.notes,
            }
        if found := self.stability:
            data |= {"stable": found.stable, "limit": found.limit.values.tolist(), "method": found.method}
            data |= {"classes": [asdict(each) for each in found.classes], "tree": asdict(found.tree)}
        if isinstance(found, AutomatonStability):
            data |= {
                name: getattr(found, name)
                for name in ("candidates", "published_stable", "criterion", "comparison")
            }
            data["published_potential"] = found.published_potential.values.tolist()
        return data

    def page(self, pictures: bool = False) -> Page:
        page: Page = [
            Heading(f"{self.rule} on {self.game.name}"),
            *self._verdict(),
            *map(Caution, self.notes),
            self._shares(),
        ]
        if pictures:
            page.append(
                Picture(self.figure(), "Long-run shares, and the cheapest tree with each step's resistance.")
            )
        page += [*self._reasons(), *self._times()]
        rows = [(t["rule"], t["conclusion"], yes_no(t["applies"]), t["evidence"]) for t in self.theorems()]
        own = {kind.name for kind in self.kinds}
        shown = [row for row in rows if pictures or row[0] in own]
        page += (
            [
                Heading("Theorems"),
                Grid(["Rule", "Conclusion", "Covers this game", "Because"], shown),
                "A theorem's conditions on parameters are not checked here.",
            ]
            if shown
            else []
        )
        others = [row[0] for row in rows if row[2] == "yes" and row[0] not in own]
        if pictures:
            return [
                *page,
                Heading("The game"),
                *inspection.game_page(self.game, inspection.game_facts(self.structure))[1:],
            ]
        return [*page, f"Other rules with a theorem that covers this game: {', '.join(others) or 'none'}."]

    def __str__(self) -> str:
        return terminal.as_text(self.page())

    __repr__ = __str__

    def _verdict(self) -> Page:
        if self.stability is None:
            return []
        stable = self.stability.stable
        others = [profile for profile in stable if self.structure.table.gains[profile]]
        page: Page = [f"Stochastically stable: {profiles_text(self.game, stable)}."]
        page += [f"Stable but not an equilibrium: {profiles_text(self.game, others)}."] if others else []
        return [*page, self.stability.comparison] if isinstance(self.stability, AutomatonStability) else page

    def _shares(self) -> Grid:
        laws, gains = self._laws(), self.structure.table.gains
        logs = dict(zip(list(laws)[self.stability is not None :], self.log_laws, strict=False))
        likeliest = np.argsort(-np.max([law.values.ravel() for law in laws.values()], axis=0), kind="stable")
        rows = []
        for index in np.sort(likeliest[:_MOST_ROWS]):
            at = tuple(map(int, np.unravel_index(index, gains.shape)))
            shares = [
                exp_text(logs[name].values[at]) if name in logs else f"{law.values[at]:.6g}"
                for name, law in laws.items()
            ]
            rows.append([self.game.profile_text(at), yes_no(gains[at] == 0), *shares])
        title = "Profile" if gains.size <= _MOST_ROWS else f"Profile (top {_MOST_ROWS} of {gains.size:,})"
        return Grid([title, "Equilibrium", *(f"Share {name}" for name in laws)], rows)

    def _reasons(self) -> Page:
        found = self.stability
        if found is None:
            return [f"Method: {EXACT}, on a chain of {self.states:,} states."]
        cheapest = sorted(found.classes, key=lambda each: each.potential)[:_MOST_ROWS]
        title = "Recurrent class" + (
            f" (lowest {_MOST_ROWS} of {len(found.classes):,})" if len(found.classes) > _MOST_ROWS else ""
        )
        columns, rows = (
            [title, "Stochastic potential"],
            [[each.label, f"{each.potential:.6g}"] for each in cheapest],
        )
        if isinstance(found, AutomatonStability):
            columns.append("Published δ-resistance × step size")
            rows = [
                [*row, f"{found.published_potential.values[c.profiles[0]]:.6g}"]
                for row, c in zip(rows, cheapest, strict=True)
            ]
        lead, *steps = found.explain()
        more = [f"... and {len(steps) - _MOST_ROWS:,} more steps."] if len(steps) > _MOST_ROWS else []
        tree = Grid([], [[step] for step in steps[:_MOST_ROWS] + more])
        size = f" The chain has {self.states:,} states." if self.states else ""
        return [
            Heading("Why"),
            Grid(columns, rows),
            lead,
            *[tree] * bool(steps),
            f"Method: {found.method}.{size}",
        ]

    def _times(self) -> Page:
        if self.log_time_to_equilibrium is None:
            return []
        reach = self.log_time_to_equilibrium
        page: Page = [
            Heading("At this rate"),
            "Play may never reach a pure equilibrium."
            if reach == math.inf
            else f"From a fresh start, an equilibrium is first played at step {exp_text(reach)} on average.",
        ]
        if self.log_escapes:
            rows = [
                (self.game.profile_text(at), *map(exp_text, times)) for at, times in self.log_escapes.items()
            ]
            page.append(
                Grid(["Settled at", "Mean steps to a deviation", "Mean steps to settle elsewhere"], rows)
            )
        if self.likeliest_trees:
            states = [
                " then ".join(map(self.game.profile_text, state))
                for state in self.likeliest_trees[:_MOST_ROWS]
            ]
            page.append(f"Hu et al.'s Λ(r), the roots of the likeliest trees: {'; '.join(states)}.")
        return page


def exp_text(log: float) -> str:
    """A number given by its natural logarithm, to six digits, whatever its size."""
    if math.isnan(log) or log == math.inf:
        return "never" if log > 0 else ""
    if abs(log) < 700 or log == -math.inf:
        return f"{math.exp(log):,.6g}"
    exponent, rest = divmod(log / math.log(10), 1)
    return f"{10**rest:.6g}e{exponent:+.0f}"


def analyze(game: Game, rule: Rules, *, rescale: Rescale = False) -> Analysis:
    """The stable set and why, the law and waiting times at fixed rates, and which theorems apply."""
    groups = as_groups(rule, require_game(game).players)
    text, kinds = groups_text(groups), [type(group.rule) for group in groups]
    if is_automaton(game, rule):
        found = automaton_stability(game, rule, rescale)
        return Analysis(Structure(found.game), text, kinds, found, notes=list(found.notes))
    model = Model(game, rule, rescale)
    if model.constant:
        require_law(model)
    require_limit(model)
    result = Analysis(Structure(model.game), text, kinds, notes=list(model.notes))
    process = Process(model, result.structure.equilibria[:_MOST_ROWS] if model.constant else ())
    result.states = process.size - 1 - len(process.settled)
    if not model.constant or process.perturbed:
        try:
            result.stability = Limit(process).answer()
        except NotUniqueError:
            if not model.constant:
                raise
    if model.constant:
        _add_fixed_rate(result, FixedChain(process))
    else:
        result.notes.append(
            "The rate follows a schedule. Set a fixed one to see its law and waiting times, or use converge."
        )
    return result


def _add_fixed_rate(result: Analysis, chain: FixedChain) -> None:
    result.log_laws = [over_profiles(result.game, law, "log_share", EXACT) for law in chain.laws]
    if len(chain.classes) > 1:
        result.notes.append(
            f"There are {len(chain.classes):,} recurrent classes, and which one play ends in depends on its "
            "start and on luck."
        )
    if chain.graph.size > _MOST_TIMED_STATES:
        result.notes.append(
            "For waiting times in a chain this large, call exact.time_to_equilibrium and exact.escape_times."
        )
        return
    result.log_time_to_equilibrium = chain.reach()
    result.log_escapes = dict(zip(chain.process.settled, map(tuple, chain.escapes().T.tolist()), strict=True))
    if set(result.kinds) == {BestOfTwo} and len(chain.classes) == 1:
        result.likeliest_trees = chain.likeliest_trees()
