"""What ``tremble inspect`` says of a game."""

from typing import Any

from tremble.exact.answers import profiles_text
from tremble.exact.structure import PROPERTIES, Finding, Structure
from tremble.games import Game, best_deviation, price_of_anarchy, pure_nash
from tremble.games.equilibria import checked_tolerance, largest_gain
from tremble.limits import count_text
from tremble.report.listings import size_text
from tremble.report.page import Grid, Heading, Page, yes_no

_MOST_SHOWN = 20
_LISTS = {
    "strict_equilibria": "Strict equilibria",
    "efficient": "Efficient profiles (highest welfare)",
    "payoff_dominant": "Payoff-dominant profiles (best for all)",
    "payoff_dominant_equilibria": "Payoff-dominant among equilibria",
}
#: The size and the lists of profiles show these already.
_EVIDENT = ("has_equilibrium", "has_strict_equilibrium", "two_players", "two_by_two", "dominant_profile")


def game_facts(structure: Structure, tolerance: float = 0.0) -> dict[str, Any]:
    checked_tolerance(tolerance)
    game, listed = structure.game, structure.table if structure.listed else None
    findings = {name: getattr(structure, name) for name in PROPERTIES if name not in _EVIDENT}
    anarchy = structure.price_of_anarchy if listed else Finding(None, "")
    return {
        "name": game.name,
        "kind": game.kind,
        "notes": list(game.notes),
        "players": game.players,
        "actions": game.actions,
        "log10_profiles": game.log10_profiles,
        "payoff_range": (listed or game).payoff_range,
        "tolerance": tolerance,
        "pure_nash": listed and pure_nash(listed, tolerance),
        **{name: listed and getattr(structure, name) for name in _LISTS},
        "price_of_anarchy": listed
        and {"ratio": anarchy.witness[0] if anarchy else None, "evidence": anarchy.evidence},
        "properties": {
            name: {"holds": found.holds, "evidence": found.evidence} for name, found in findings.items()
        },
    }


def profile_facts(game: Game, profile: list[int], tolerance: float) -> dict[str, Any]:
    player, action, gain = best_deviation(game, profile)
    return {
        "actions": profile,
        "payoffs": game.payoff(profile).tolist(),
        "equilibrium": gain <= largest_gain(tolerance),
        "best_deviation": {"player": player, "action": action, "gain": gain} if gain else None,
    }


def optimum_facts(game: Game) -> dict[str, Any]:
    found = price_of_anarchy(game)
    best = found.optimum
    anarchy = {"ratio": found.ratio, "equilibrium_welfare": found.welfare, "method": found.method}
    return {**vars(best), "gap": best.gap, "price_of_anarchy": anarchy}


def _optimum_grid(facts: dict[str, Any]) -> Grid:
    anarchy = facts["price_of_anarchy"]
    near = f", within {facts['gap']:.2g} of the best possible" if facts["gap"] else ""
    rows = [
        ("System optimum", f"{facts['welfare']:,.8g}{near}", facts["method"]),
        ("Worst equilibrium found", f"{anarchy['equilibrium_welfare']:,.8g}", ""),
        ("Price of anarchy", f"{anarchy['ratio']:.6g}", anarchy["method"]),
    ]
    return Grid(["True welfare", "", "Found by"], rows)


def _payoffs_text(payoffs: Any) -> str:
    return ", ".join(f"{payoff:g}" for payoff in payoffs[:12]) + (", ..." if len(payoffs) > 12 else "")


def payoffs_grid(game: Game) -> Page:
    """Nothing, unless the game has two players and few actions."""
    if game.players != 2 or max(game.actions) > 8:
        return []
    table = game.table().payoffs
    cells = [[label, *map(_payoffs_text, table[k])] for k, label in enumerate(game.labels(0))]
    return [Grid(["Row, column payoffs", *game.labels(1)], cells)]


def game_page(game: Game, facts: dict[str, Any]) -> Page:
    equilibria, (low, high) = facts["pure_nash"], facts["payoff_range"]
    range_title = "Payoff range" if equilibria is not None else "Payoffs lie within"
    rows = [
        ("Kind", facts["kind"]),
        ("Size", f"{size_text(game)}; {count_text(game.log10_profiles)} profiles"),
        (range_title, f"{low:g} to {high:g}"),
    ]
    page: Page = [Heading(game.name), Grid([], rows), *facts["notes"]]
    if equilibria is not None:
        page += payoffs_grid(game)
    within = f", to a tolerance of {facts['tolerance']:g}" if facts["tolerance"] else ""
    if game.timed:
        page.append("Its payoffs change with the step, so it has no one list of equilibria.")
    elif not game.can_be_probed:
        page.append("It may give other payoffs each time, so its equilibria are not known.")
    elif equilibria is None:
        page.append("There are too many profiles to list the equilibria. Check one with --profile.")
    elif not equilibria:
        page.append(f"This game has no pure equilibrium{within}.")
    else:
        shown = f"first {_MOST_SHOWN} of " if len(equilibria) > _MOST_SHOWN else ""
        rows = [
            (game.profile_text(each), _payoffs_text(game.payoff(each))) for each in equilibria[:_MOST_SHOWN]
        ]
        page.append(Grid([f"Pure equilibria ({shown}{len(equilibria):,}{within})", "Payoffs"], rows))
    if equilibria is not None:
        same = {name: len(equilibria) > 2 and facts[name] == equilibria for name in _LISTS}
        rows = [
            (title, "all the equilibria" if same[name] else profiles_text(game, facts[name]))
            for name, title in _LISTS.items()
        ]
        page.append(Grid([], [*rows, ("Price of anarchy", facts["price_of_anarchy"]["evidence"])]))
    known = [
        (PROPERTIES[name], yes_no(found["holds"]), found["evidence"])
        for name, found in facts["properties"].items()
        if found["holds"] is not None or equilibria is not None
    ]
    if known:
        page.append(Grid(["The game has", "", "Evidence"], known))
    if "optimum" in facts:
        page.append(_optimum_grid(facts["optimum"]))
    return [*page, _profile_sentence(game, facts["profile"], within)] if "profile" in facts else page


def _profile_sentence(game: Game, facts: dict[str, Any], within: str) -> str:
    name, move = game.profile_text(facts["actions"]), facts["best_deviation"]
    name = f"At the first step, {name}" if game.timed else name
    if facts["equilibrium"]:
        return f"{name} is an equilibrium{within}."
    action = game.labels(move["player"])[move["action"]]
    return (
        f"{name} is not an equilibrium: player {move['player']} gains {move['gain']:g} by playing {action}."
    )
