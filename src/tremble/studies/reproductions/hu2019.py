"""Hu, Zhu, Chen and Liu, "On convergence rates of game theoretic reinforcement learning algorithms"."""

from dataclasses import dataclass

import numpy as np
import xarray as xr

from tremble import exact, games
from tremble.arrays import Progress
from tremble.display import Picture
from tremble.engine.simulation import simulate
from tremble.report.plots.figures import new_figure, side_legend
from tremble.report.plots.panels import band, loads
from tremble.report.plots.schedules import convergence_sketch
from tremble.report.statistics.estimates import Estimator
from tremble.report.statistics.intervals import Estimate, mean_of, proportion_of
from tremble.report.summary import mean_loads
from tremble.rules import BestOfTwo, Rule
from tremble.rules.schedules import Geometric, Power, PSeries
from tremble.studies.reproductions.claims import Claim, Reproduction, rising, verdict
from tremble.studies.reproductions.open_problems import open_problems

REPORTED_LOADS = np.array([43, 37, 20, 0, 0, 0, 0, 0, 0, 0])
_LATE = slice(1500, None)


def _paper_rule(p: float = 1.0) -> Rule:
    return BestOfTwo(exploration=Power(0.1, -p / 100), deviation=Power(0.9, -2))


#: The paper's settings: a rule, noise, and words for them.
SETTINGS = {
    "figure1": (_paper_rule(), None, "the paper's schedule"),
    "p=0.5": (_paper_rule(0.5), None, "p = 0.5"),
    "p=0.25": (_paper_rule(0.25), None, "p = 0.25"),
    "figure3": (_paper_rule(), "uniform:10", "noise of ±10"),
    "figure4": (_paper_rule(), "uniform:20", "noise of ±20"),
    "figure5": (_paper_rule(), "uniform:10*ln(t)", "noise of ±10·ln t"),
    "figure6": (BestOfTwo(0.1), None, "a fixed rate of 0.1"),
}


@dataclass(frozen=True)
class _Market:
    """What is kept of one setting's runs."""

    slot_one: xr.DataArray
    late_loads: list[Estimate]
    equilibrium_share: Estimate

    @property
    def swing(self) -> Estimate:
        return mean_of(self.slot_one.sel(step=_LATE).std("step"))

    def shortfall(self, steps: slice) -> Estimate:
        return mean_of(REPORTED_LOADS[0] - self.slot_one.sel(step=steps).mean("step"))


def reproduce(runs: int, seed: int, progress: Progress) -> Reproduction:
    market, found, pictures = games.get("demand-market"), {}, {}
    for index, (name, (rule, noise, words)) in enumerate(SETTINGS.items()):
        results = simulate(
            market, rule, 2000, runs, seed + index, noise=noise, burn_in=1500, record=["load", "gain"]
        )
        late = [load for _, load in mean_loads(results)]
        at_equilibrium = Estimator.of(results).mean("equilibrium_share")
        found[name] = _Market(results["load"].isel(resource=0).copy(), late, at_equilibrium)
        if name.startswith("figure"):
            pictures[name] = _loads_picture(results, name, words)
        progress((index + 1) / (2 * len(SETTINGS)))
    pictures["figure2"] = _schedules_picture(found)
    cooled = simulate(
        market, BestOfTwo(Geometric(0.02, 1e-4, 20_000)), 20_000, min(runs, 200), seed, record="summary"
    )
    game = games.get("coordination")
    curves = {f"p = {p}": exact.convergence(game, BestOfTwo(PSeries(p)), 10**6) for p in (0.25, 0.5, 1)}
    caption = "Not in the paper: the exact D(t) on the 2×2 coordination game, for three p-series."
    drawn = [pictures[name] for name in sorted(pictures)]
    drawn.append(Picture(convergence_sketch(curves).figure(), caption, "convergence"))
    claims = _market_claims(market, found, proportion_of(cooled["final_gain"].values == 0))
    return Reproduction(
        "Hu, Zhu, Chen & Liu 2019, recomputed",
        f"The market is simulated {runs:,} times per setting, from seed {seed}. Brackets hold 95% intervals "
        "across runs, and late means steps 1,500 to 1,999. The theory is checked on exact chains.",
        claims + _theory_claims(curves, seed),
        drawn,
        open_problems(market, runs, seed),
    )


def _loads_picture(results: xr.Dataset, name: str, words: str) -> Picture:
    figure, [[one, many]] = new_figure(1, 2, height=3.4, sharey=True)
    one.plot(results["step"], results["load"].isel(run=0), linewidth=0.6)
    one.set(xlabel="step", ylabel="load", title="One run")
    one.margins(x=0)
    loads(many, results)
    many.set(ylabel="", title=f"Mean and middle 80% of {results.sizes['run']:,} runs")
    for axes in (one, many):
        for slot, load in enumerate(REPORTED_LOADS[:3]):
            axes.axhline(load, color=f"C{slot}", linestyle="--", linewidth=0.9)
    return Picture(
        figure, f"Figure {name[-1]}: loads under {words}. Dashes mark the reported equilibrium.", name
    )


def _schedules_picture(found: dict[str, _Market]) -> Picture:
    figure, [[whole, close]] = new_figure(1, 2, height=3.4)
    early = [found[name].slot_one.sel(step=slice(749)) for name in ("p=0.25", "p=0.5", "figure1")]
    lines = [band(whole, series) for series in early]
    whole.axhline(REPORTED_LOADS[0], color="black", linestyle="--", linewidth=0.9)
    whole.set(ylabel="load of slot 1", title="Mean and middle 80% of runs")
    for series in early:
        smooth = series.mean("run").rolling(step=50).mean().sel(step=slice(150, None))
        close.plot(smooth["step"], smooth)
    close.set(xlabel="step", ylabel="load of slot 1", title="Close up: moving means of 50 steps")
    side_legend(close, lines, ["p = 0.25", "p = 0.5", "p = 1"])
    return Picture(figure, "Figure 2: slot 1 over the first 750 steps, for three schedules.", "figure2")


def _market_claims(market: games.Game, found: dict[str, _Market], cooled: Estimate) -> list[Claim]:
    reported = np.repeat(np.arange(10), REPORTED_LOADS)
    paid = market.payoff(reported)[[0, 43, 80]].tolist()
    stays = games.is_equilibrium(market, reported)
    plain, ten, twenty, growing, fixed = (found[f"figure{k}"] for k in (1, 3, 4, 5, 6))
    early = [found[name].shortfall(slice(749)) for name in ("figure1", "p=0.5", "p=0.25")]
    loads = ", ".join(str(plain.late_loads[slot]) for slot in range(3))
    arrives = all(abs(plain.late_loads[slot].value - REPORTED_LOADS[slot]) < 1 for slot in range(3))
    before, after = growing.shortfall(slice(250, 749)), growing.shortfall(_LATE)
    late = [setting.shortfall(_LATE) for setting in (plain, ten, twenty)]
    return [
        Claim(
            "Loads (43, 37, 20) are an equilibrium, with payoffs −46, −46 and −47.",
            f"{'No' if stays else 'Some'} customer gains by moving. Payoffs: "
            f"{', '.join(f'{p:g}' for p in paid)}.",
            verdict(stays and paid == [-46, -46, -47]),
        ),
        Claim(
            "Figure 1: the loads converge to that equilibrium.",
            f"Late loads: {loads}. Late share of time at an equilibrium: "
            f"{plain.equilibrium_share.value:.2g}. With exploration cooled to 1e-4 instead, a share of "
            f"{cooled} of runs end at one.",
            verdict(arrives),
        ),
        Claim(
            "Figure 2: p = 1 is fastest.",
            "Slot 1's mean shortfall from 43 in the first 750 steps: {} for p = 1, "
            "{} for 0.5, {} for 0.25.".format(*early),
            rising(*early),
        ),
        Claim(
            "Figures 3 and 4: noise brings more oscillation.",
            f"Late s.d. of slot 1: {plain.swing} with no noise, {ten.swing} at ±10, {twenty.swing} at ±20.",
            rising(plain.swing, ten.swing, twenty.swing),
        ),
        Claim(
            "Figures 3 and 4: noise slows convergence.",
            "Slot 1's late shortfall: {} with no noise, {} at ±10, {} at ±20.".format(*late),
            rising(*late),
        ),
        Claim(
            "Figure 5: under noise of ±10·ln t there is no convergence.",
            f"Slot 1's shortfall goes from {before} in steps 250 to 749 to {after} late.",
            rising(before, after),
        ),
        Claim(
            "Figure 6: a fixed rate oscillates more than figure 1.",
            f"Late s.d. of slot 1: {fixed.swing} against {plain.swing}.",
            rising(plain.swing, fixed.swing),
        ),
    ]


def _theory_claims(curves: dict[str, xr.Dataset], seed: int) -> list[Claim]:
    distance = curves["p = 1"]["distance"].values
    ties = games.get("ties")
    outside = 1 - float(exact.stability(ties, BestOfTwo()).limit.values[ties.table().gains == 0].sum())
    random = np.random.default_rng(seed)
    drawn = (games.Table(random.random((3, 3, 2))) for _ in range(40))
    acyclic = [game for game in drawn if exact.Structure(game).best_reply_acyclic]
    good = sum(
        set(exact.stability(game, BestOfTwo()).stable) <= set(games.pure_nash(game)) for game in acyclic
    )
    alone = exact.convergence(games.Table([[1], [2]]), BestOfTwo(), [10**3, 10**7])["distance"].values
    exponent = np.log10(alone[1] / alone[0]) / 4
    constant = exact.published_bounds(games.get("coordination"), BestOfTwo())
    return [
        Claim(
            "Theorem 1: under Assumption 1, play converges to the stochastically stable set.",
            f"On the 2×2 coordination game, D(t) falls from {distance[0]:.3g} to {distance[-1]:.3g} at step "
            f"10^6. The published bound has C = 10^{constant.log10_constant:.1f}, so it stays at 2.",
            verdict(distance[-1] < distance[0] / 100),
        ),
        Claim(
            "Corollary 1: in a weakly acyclic game, only equilibria are stable.",
            f"In the weakly acyclic game 'ties', {outside:.3g} of the limit is on profiles that are not "
            "equilibria.",
            verdict(outside < 1e-9 or not exact.Structure(ties).best_reply_acyclic),
        ),
        Claim(
            "Corollary 1, for games with no payoff ties.",
            f"Only equilibria are stable in {good} of {len(acyclic)} random weakly acyclic 3×3 games.",
            verdict(good == len(acyclic)),
        ),
        Claim(
            "The explicit rate: D(t) falls as t^(−1/(N+1)), which is t^−0.5 for one player.",
            f"For one player with payoffs 1 and 2, D is {alone[0]:.4g} at step 10^3 and {alone[1]:.4g} at "
            f"10^7: t^{exponent:.3f}.",
            verdict(exponent < -0.45),
        ),
    ]
