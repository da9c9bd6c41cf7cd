"""The page that a notebook shows for each kind of object. Making one never calls a black box."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from tremble.exact.bounds import PublishedBounds
from tremble.exact.chains import Chain
from tremble.exact.cooled.verdict import Cooling
from tremble.exact.dynamics.field import MeanDynamics
from tremble.exact.mixed.logit import LogitEquilibrium
from tremble.exact.mixed.nash import Equilibria
from tremble.exact.small_noise.answer import Stability
from tremble.exact.structure import Finding, Structure
from tremble.exact.waiting import Fixation
from tremble.games import Game
from tremble.report import convergence, cooling, inspection, mixed_play
from tremble.report.analysis import exp_text, reasons
from tremble.report.game_card import game_card
from tremble.report.page import MOST_LAWS, MOST_ROWS, Caution, Grid, Heading, Page, counted, cut_title, yes_no
from tremble.report.statistics.intervals import Estimate, largest
from tremble.rules.contract import Rule

_MOST_MATRIX_STATES, _MOST_SOLVED_STATES, _MOST_SEARCHED_ACTIONS = 8, 1000, 4


@functools.singledispatch
def page_of(thing: Any) -> Page:
    """Its own page, or else a list of its fields."""
    if make := getattr(thing, "page", None) or getattr(thing, "_page", None):
        return make()  # type: ignore[no-any-return]
    rows = [(field.name, value_text(getattr(thing, field.name))) for field in dataclasses.fields(thing)]
    return [Heading(type(thing).__name__), Grid([], rows)]


def value_text(value: Any) -> str:
    """Any value, on a short line."""
    if isinstance(value, float):
        return f"{value:,.6g}"
    if isinstance(value, xr.Dataset | xr.DataArray):
        return f"{type(value).__name__} over {', '.join(map(str, value.dims))}"
    if isinstance(value, dict | pd.Series):
        return _some([f"{key}: {value_text(each)}" for key, each in list(value.items())[: MOST_ROWS + 1]])
    if isinstance(value, np.ndarray | list | tuple):
        return f"[{_some([value_text(each) for each in value[: MOST_ROWS + 1]])}]"
    if dataclasses.is_dataclass(value) and not isinstance(value, Estimate):
        return value_text({field.name: getattr(value, field.name) for field in dataclasses.fields(value)})
    return str(value)[:400]


def _some(texts: Sequence[str]) -> str:
    return ", ".join([*texts[:MOST_ROWS], "..."] if len(texts) > MOST_ROWS else texts)


page_of.register(Game, game_card)


@page_of.register
def _structure(structure: Structure) -> Page:
    if structure.game.in_python or not structure.game.has_at_most(structure.game.most_listed):
        return [*game_card(structure.game), "Each property of its structure is worked out when it is read."]
    return inspection.game_page(structure.game, inspection.game_facts(structure))


@page_of.register
def _finding(found: Finding) -> Page:
    return [f"{yes_no(found.holds).capitalize()}: {found.evidence}."]


@page_of.register
def _rule(rule: Rule) -> Page:
    rows = [
        (name, f"{rule.value(name)!s:.200}" + ("" if name in rule.given else " (default)"), each.meaning)
        for name, each in rule.parameters.items()
    ]
    page: Page = [Heading(str(rule)), *filter(None, [rule.summary()])]
    return [*page, Grid(["Parameter", "Value", "Meaning"], rows)] if rows else page


@page_of.register
def _chain(chain: Chain) -> Page:
    names = range(chain.size) if chain.names is None else chain.names
    page: Page = [Heading(f"A Markov chain of {counted(chain.size, 'state')}")]
    if chain.size > _MOST_SOLVED_STATES:
        return [*page, "stationary() gives its law, and recurrent_classes() its closed classes."]
    if chain.size <= _MOST_MATRIX_STATES:
        matrix = chain._matrix @ np.eye(chain.size)
        rows = [
            [str(name), *(f"{each:.4g}" for each in row)] for name, row in zip(names, matrix, strict=True)
        ]
        page.append(Grid(["From, to", *map(str, names)], rows))
    laws = np.asarray(chain.stationary_laws(log=True))
    if len(laws) > 1:
        page.append(f"It has {len(laws):,} recurrent classes, each with a stationary law of its own.")
    titles = [f"Share in class {k + 1}" for k in range(len(laws))] if len(laws) > 1 else ["Long-run share"]
    laws = laws[:MOST_LAWS]
    rows = [[str(names[k]), *map(exp_text, laws[:, k])] for k in largest(laws.max(axis=0), MOST_ROWS)]
    return [*page, Grid([cut_title("State", chain.size), *titles[:MOST_LAWS]], rows)]


@page_of.register
def _stability(found: Stability) -> Page:
    stable, outcomes = found.stable_outcomes, found.outcomes
    shown = found.heaviest_first[:MOST_ROWS]
    rows = [(outcomes.text([index]), exp_text(found.log_shares[index])) for index in shown]
    return [
        Heading(f"{found.verdict} on {found.game.name}"),
        Grid([cut_title("Stable", len(stable)), f"Share {found.limit_words}"], rows),
        *found.remarks(),
        *map(Caution, found.notes),
        *reasons(found),
        f"Method: {found.method}.",
    ]


@page_of.register
def _cooling(found: Cooling) -> Page:
    return [Heading(found.subject), *cooling.verdict(found), *cooling.details(found)]


def dynamics_page(dynamics: MeanDynamics) -> Page:
    rows = []
    for each in dynamics.rest_points:
        kind = each.stability + ("" if each.isolated else ", one of a continuum")
        rows.append([*(f"{share:.6g}" for share in each.point), kind])
    return [
        Heading(f"Mean dynamics of {dynamics.rule} on {dynamics.game.name}"),
        Grid([*dynamics.labels, "Rest point"], rows) if rows else "No rest point was found.",
        f"Method: {dynamics.method}.",
    ]


@page_of.register
def _dynamics(dynamics: MeanDynamics) -> Page:
    if not dynamics.remembers and sum(dynamics.widths) <= _MOST_SEARCHED_ACTIONS:
        return dynamics_page(dynamics)
    ways = "" if dynamics.remembers else "rest_points finds where they stay, and "
    return [
        Heading(f"Mean dynamics of {dynamics.rule} on {dynamics.game.name}"),
        f"It moves the shares of {_some(dynamics.labels)}. {ways}path follows them from a start.",
        f"Method: {dynamics.method}.",
    ]


@page_of.register
def fixation_page(found: Fixation) -> Page:
    rows = [
        ("Chance that the mutant takes over", exp_text(found.log_probability)),
        ("The same with no selection", f"{1 / found.players:.6g}"),
        ("Mean steps until all agree", f"{found.time:,.6g}"),
        ("Mean steps, given that it takes over", f"{found.conditional_time:,.6g}"),
    ]
    start = f"One of {found.players:,} players takes {found.mutant}, and the others {found.resident}."
    return [*map(Caution, found.notes), Heading(f"{found.rule} on {found.game}"), start, Grid([], rows)]


@page_of.register
def _equilibria(found: Equilibria) -> Page:
    if not found:
        return ["No equilibria."]
    grid = mixed_play.equilibria_page(found.game, mixed_play.facts_of_nash(found))
    return [Heading(f"Nash equilibria of {found.game.name}"), *grid, f"Method: {found.method}."]


@page_of.register
def _logit(found: LogitEquilibrium) -> Page:
    return [
        Heading(found.game.name),
        *mixed_play.page(found.game, {"logit": mixed_play.facts_of_logit(found)}),
    ]


@page_of.register
def _bounds(found: PublishedBounds) -> Page:
    return convergence.bounds_page("Hu et al.'s bounds", found)
