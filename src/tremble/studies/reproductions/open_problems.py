"""The two problems that Hu et al. leave open: the true rate of convergence, and noise that drifts."""

import itertools
import math

import numpy as np
import xarray as xr
from scipy import stats

from tremble import exact, games
from tremble.arrays import Floats
from tremble.display import Picture
from tremble.engine.simulation import simulate
from tremble.report.plots.figures import name_rows, new_figure, side_legend
from tremble.report.plots.schedules import draw_slope
from tremble.report.statistics.intervals import mean_of, proportion_of
from tremble.rules import Averaged, BestOfTwo
from tremble.studies.reproductions.claims import Claim, Reproduction, rising, verdict

#: The paper's figure 5.
DRIFTING_NOISE = "uniform:10*ln(t)"
PLAIN = BestOfTwo("20/(t + 100)")
#: The t of its exploration counts windows.
AVERAGED = Averaged(BestOfTwo("5/(t + 50)"), window="t^0.5")
#: Runs step together in groups of this many, so fewer would save no time.
_LONG_RUNS = 16
_SHOWN_SLOTS = 4


def open_problems(market: games.Game, runs: int, seed: int) -> Reproduction:
    stable = exact.stability(market, BestOfTwo())
    counts, weights = np.array(stable.stable_counts), np.array(stable.count_weights)
    steps = 2000 * min(runs, 1000)
    parts = [
        _true_rate(),
        _stable_loads(market, counts, weights, min(runs, 400), seed),
        _drifting_noise(market, weights @ counts, steps, seed),
    ]
    return Reproduction(
        "The paper's two open problems",
        "The paper closes by asking for a tighter bound or a faster algorithm, and for learning under noise "
        "that changes over time. These claims are not the paper's.",
        [claim for claims, _ in parts for claim in claims],
        [picture for _, picture in parts],
    )


def _true_rate() -> tuple[list[Claim], Picture]:
    payoffs = [np.add(actions, 0.1 * sum(actions)) for actions in itertools.product((0, 1), repeat=3)]
    examples = {
        "The 2×2 coordination game": games.get("coordination"),
        "Three players, each paid its action + 0.1 × the sum": games.Table(np.reshape(payoffs, (2, 2, 2, 3))),
    }
    figure, [row] = new_figure(1, 2, height=3.4)
    predicted, measured, at_a_million = [], [], []
    for axes, (title, game) in zip(row, examples.items(), strict=True):
        found, lines = exact.cooling(game, BestOfTwo()), []
        for rule, exponent in ((BestOfTwo(), found.exponent or 0.0), (found.rule, found.best_exponent)):
            curve = exact.convergence(game, rule, np.round(10 ** (np.arange(2, 49) / 4)).astype(int).tolist())
            distance = curve["distance"]
            lines += axes.loglog(curve["step"], distance)
            draw_slope(axes, lines[-1], exponent)
            predicted.append(exponent)
            measured.append(math.log10(distance.sel(step=10**11).item() / distance.sel(step=10**12).item()))
            at_a_million.append(distance.sel(step=10**6).item())
        axes.set(xlabel="step t", ylabel="D(t)", xlim=(3, 3e13))
        axes.set_title(f"{title}\ndepth {found.depth:g}, gap {found.gap:g}", fontsize="medium")
    side_legend(row[1], lines, ["the paper's schedule", "the best schedule"])
    paper, best = at_a_million[2:]
    claims = [
        Claim(
            "The rate: a game's depth and gap give the power of t at which D(t) falls.",
            f"For two games under two schedules, the powers predicted are {_listed(predicted, 4)}. From step "
            f"10^11 to 10^12 they are {_listed(measured, 4)}.",
            verdict(np.allclose(predicted, measured, rtol=0.02)),
        ),
        Claim(
            "A faster algorithm: the same rule, under the schedule that they give.",
            f"For three players, exploration of {found.formula} leaves D(10^6) = {best:.3g}, against "
            f"{paper:.4g} under the paper's schedule: {paper / best:.0f} times less.",
            verdict(best < paper),
        ),
    ]
    return claims, Picture(figure, "The exact D(t), with the predicted slopes dashed.", "true-rate")


def _stable_loads(
    market: games.Game, counts: Floats, weights: Floats, runs: int, seed: int
) -> tuple[list[Claim], Picture]:
    results = simulate(
        market, BestOfTwo("10/(t + 50)"), 200_000, runs, seed, record="summary", method="events"
    )
    final = (results["final_actions"].values[..., None] == np.arange(counts.shape[1])).sum(axis=1)
    ended = (final[:, None] == counts).all(axis=2)
    names = [f"({_listed(each[:3], 2)})" for each in counts]
    figure, [[axes]] = new_figure(1, 1, width=7.5, height=2.4)
    places = np.arange(len(names))
    bars = [axes.barh(places - 0.2, weights, 0.4), axes.barh(places + 0.2, ended.mean(axis=0), 0.4)]
    name_rows(axes, names)
    axes.set(xlabel="share", ylabel="loads of slots 1 to 3")
    side_legend(axes, bars, ["exact limit", f"ends of {runs:,} runs"])
    arrived = int(ended.sum())
    fits = arrived and stats.chisquare(ended.sum(axis=0), weights * arrived).pvalue > 1e-3
    listed = "; ".join(
        f"{name} with weight {weight:.6f}" for name, weight in zip(names, weights, strict=True)
    )
    claim = Claim(
        f"The market's stable loads are {listed}. Exploration of 10 / (t + 50) reaches them.",
        f"After 200,000 steps, a share of {proportion_of(ended.any(axis=1))} of runs is at one of them, and "
        f"the shares at each are {_listed(ended.mean(axis=0), 2)}.",
        verdict(fits and arrived > 0.8 * runs),
    )
    return [claim], Picture(figure, "The market's stable loads, exact and simulated.", "stable-loads")


def _drifting_noise(market: games.Game, target: Floats, steps: int, seed: int) -> tuple[list[Claim], Picture]:
    figure, [row] = new_figure(1, 2, height=3.4, sharey=True)
    titles = "Best-of-two", "Best-of-two, holding each action for √t steps"
    late: list[xr.DataArray] = []
    for axes, rule, title in zip(row, (PLAIN, AVERAGED), titles, strict=True):
        loads = simulate(market, rule, steps, _LONG_RUNS, seed, noise=DRIFTING_NOISE, record="load")["load"]
        late.append(loads.sel(step=slice(0.9 * steps, None)).mean("step"))
        lines = axes.plot(loads["step"], loads.mean("run")[:, :_SHOWN_SLOTS], linewidth=0.9)
        for line, load in zip(lines, target, strict=False):
            axes.axhline(load, color=line.get_color(), linestyle="--", linewidth=0.9)
        axes.set(xlabel="step", title=title)
        axes.xaxis.set_major_formatter("{x:,.0f}")
    row[0].set(ylabel=f"load, mean of {_LONG_RUNS} runs")
    side_legend(row[1], lines, [f"slot {slot + 1}" for slot in range(_SHOWN_SLOTS)])
    plain, averaged = (_listed(each.mean("run").values[:_SHOWN_SLOTS], 3) for each in late)
    misplaced = [mean_of(abs(each - target).sum("resource") / 2) for each in late]
    claim = Claim(
        "Drifting noise: learning from the mean over a growing window overcomes noise of ±10·ln t.",
        f"Over the last tenth of {steps:,} steps, loads are ({averaged}), against ({plain}) with no window. "
        f"The stable mean is ({_listed(target[:_SHOWN_SLOTS], 3)}), and the customers out of place are "
        f"{misplaced[1]}, against {misplaced[0]}.",
        rising(misplaced[1], misplaced[0]),
    )
    caption = "Loads under noise of ±10·ln t. Dashes mark the stable mean loads."
    return [claim], Picture(figure, caption, "drifting-noise")


def _listed(values: Floats | list[float], digits: int) -> str:
    return ", ".join(f"{value:.{digits}g}" for value in values)
