"""Everything exact that can be said of one rule on one game."""

import contextlib
import dataclasses

from tremble.errors import NotUniqueError
from tremble.exact.answers import EXACT, over_profiles
from tremble.exact.chain.model import Model
from tremble.exact.chain.process import Process
from tremble.exact.chain.sizes import require_law, require_limit
from tremble.exact.laws import FixedChain
from tremble.exact.rule_analyses import analyses_of
from tremble.exact.small_noise.vanishing import Limit
from tremble.exact.structure import Structure
from tremble.games import Game
from tremble.games.base import require_game
from tremble.model.measurement import Rescale
from tremble.report.analysis import MOST_LAWS, MOST_ROWS, Analysis
from tremble.rules.groups import Rules, as_groups, groups_text

#: Each waiting time solves the chain again, so larger chains leave them to the functions of `tremble.exact`.
_MOST_TIMED_STATES = 2500


def analyze(game: Game, rule: Rules, *, rescale: Rescale = False, noisy: bool = False) -> Analysis:
    """The stable set and why, the law and waiting times at fixed rates, and which theorems apply.

    ``noisy`` judges the theorems for payoffs that are measured with noise. All else is for true payoffs.
    """
    groups = as_groups(rule, require_game(game).players)
    text, kinds = groups_text(groups, defaults=True), [type(group.rule) for group in groups]

    def begun(table: Game, notes: list[str]) -> Analysis:
        structure = Structure(table)
        theorem = structure.covers(rule() if isinstance(rule, type) else rule, noisy=noisy, rescale=rescale)
        return Analysis(
            structure, text, kinds, theorem, game.kind, noisy=noisy, rescale=rescale, notes=list(notes)
        )

    own = analyses_of(game, rule)
    if own.stability:
        found = own.stability(game, rule, rescale)
        return dataclasses.replace(begun(found.game, found.notes), stability=found)
    model = Model(game, rule, rescale)
    if model.constant:
        require_law(model)
    require_limit(model)
    result = begun(model.game, model.notes)
    process = Process(model, result.structure.equilibria[:MOST_ROWS] if model.constant else ())
    result.states = process.size - 1 - len(process.settled)
    if not model.constant:
        result.stability = Limit(process).answer()
        result.notes.append(
            "The rate follows a schedule. Set a fixed one to see its law and waiting times, or use converge."
        )
        return result
    if process.perturbed:
        # The note on recurrent classes will say why there is no one stable set.
        with contextlib.suppress(NotUniqueError):
            result.stability = Limit(process).answer()
    _add_fixed_rate(result, FixedChain(process), own.likeliest_trees)
    return result


def _add_fixed_rate(result: Analysis, chain: FixedChain, with_trees: bool) -> None:
    result.log_laws = [over_profiles(result.game, law, "log_share", EXACT) for law in chain.laws]
    if len(chain.classes) > 1:
        cut = f" The first {MOST_LAWS} are shown." if len(chain.laws) > MOST_LAWS else ""
        result.notes.append(
            f"There are {len(chain.classes):,} recurrent classes, and which one play ends in depends on its "
            f"start and on luck.{cut}"
        )
    if chain.graph.size > _MOST_TIMED_STATES:
        result.notes.append(
            "For waiting times in a chain this large, call exact.time_to_equilibrium and exact.escape_times."
        )
        return
    result.log_time_to_equilibrium = chain.time_to_equilibrium()
    result.log_escapes = dict(zip(chain.process.settled, map(tuple, chain.escapes().T.tolist()), strict=True))
    if with_trees and len(chain.classes) == 1:
        result.likeliest_trees = chain.likeliest_trees()
