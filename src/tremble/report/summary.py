"""What a simulation found, with confidence intervals across runs."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import xarray as xr

from tremble.report import terminal
from tremble.report.mixing import Mixing, judge_mixing
from tremble.report.page import Caution, Grid, Heading, Page, counted
from tremble.report.selection import one_simulation
from tremble.report.statistics import Estimate, largest, mean_of, median_time, proportion_of

_MOST_ROWS = 12
_MEASURES = {
    "mean_welfare": "Welfare (sum of payoffs)",
    "mean_payoff": "Payoff per player",
    "mean_gain": "Gain from the best deviation",
    "equilibrium_share": "Share of time at an equilibrium",
    "reached_equilibrium": "Share of runs that reached one",
    "first_equilibrium": "Median step first at one",
    "final_equilibrium": "Share of runs ending at an equilibrium",
    "final_gain": "Gain at the last step",
    "clipped_share": "Share of measurements clipped",
}


@dataclass(frozen=True)
class Summary:
    """``print`` it, or read its fields. Time averages leave out the burn-in."""

    game: str
    rule: str
    noise: str
    steps: int
    burn_in: int
    runs: int
    seed: int
    measures: dict[str, Estimate]
    #: How often equilibrium was checked.
    equilibrium_checks: str
    #: The most played profiles, and the resources, each with its label.
    occupancy: list[tuple[str, Estimate]]
    load: list[tuple[str, Estimate]]
    mixing: Mixing
    notes: list[str]

    def describe(self) -> dict[str, Any]:
        """Plain data, as ``--json`` prints it."""
        lists = {
            "occupancy": [{"profile": label, **asdict(share)} for label, share in self.occupancy],
            "load": [{"resource": label, **asdict(load)} for label, load in self.load],
        }
        return asdict(self) | lists

    def page(self) -> Page:
        averaged = f", averaged from step {self.burn_in:,}" if self.burn_in else ""
        noise = "" if self.noise == "none" else f", noise {self.noise}"
        page: Page = [
            Heading(f"{self.rule} on {self.game}"),
            f"{counted(self.runs, 'run')} of {counted(self.steps, 'step')}{averaged}{noise}, "
            f"seed {self.seed}. Equilibrium checks: {self.equilibrium_checks}.",
            self._grid("", "Across runs", [(_MEASURES[name], each) for name, each in self.measures.items()]),
        ]
        if self.occupancy:
            cut = f" (top {_MOST_ROWS})" * (len(self.occupancy) == _MOST_ROWS)
            page.append(self._grid(f"Profile{cut}", "Share of time", self.occupancy))
        if self.load:
            cut = f" (top {_MOST_ROWS} of {len(self.load):,})" * (len(self.load) > _MOST_ROWS)
            page.append(self._grid(f"Resource{cut}", "Mean load", heaviest(self.load)))
        mixing = self.mixing.text if self.mixing.depends_on_start is False else Caution(self.mixing.text)
        return [*page, *map(Caution, self.notes), mixing]

    def _grid(self, title: str, quantity: str, rows: list[tuple[str, Estimate]]) -> Grid:
        width = 3 if self.runs > 1 else 2
        return Grid(
            [title, quantity, "95% interval"][:width], [(name, *each.cells)[:width] for name, each in rows]
        )

    def __str__(self) -> str:
        return terminal.as_text(self.page())

    __repr__ = __str__


def _measures(results: xr.Dataset) -> dict[str, Estimate]:
    """The headline numbers of a simulation."""
    found: dict[str, Estimate | None] = {
        "mean_welfare": mean_of(results["mean_welfare"]),
        "mean_payoff": mean_of(results["mean_payoff"].mean("player")),
    }
    if "final_gain" in results:
        found["final_equilibrium"] = proportion_of(results["final_gain"].values <= results.attrs["tolerance"])
        found["final_gain"] = mean_of(results["final_gain"], 0)
    if "equilibrium_share" in results:
        found["mean_gain"] = mean_of(results["mean_gain"], 0)
        found["equilibrium_share"] = mean_of(results["equilibrium_share"], 0, 1)
        found["reached_equilibrium"] = proportion_of(results["first_equilibrium"].notnull().values)
        found["first_equilibrium"] = median_time(results["first_equilibrium"])
    if "clipped_share" in results:
        found["clipped_share"] = mean_of(results["clipped_share"], 0, 1)
    return {name: estimate for name in _MEASURES if (estimate := found.get(name))}


def top_profiles(results: xr.Dataset) -> list[tuple[str, Estimate]]:
    """The most played profiles."""
    if "occupancy" not in results:
        return []
    occupancy = results["occupancy"]
    shares = occupancy.values.reshape(len(occupancy), -1)
    rows = []
    for index in largest(shares.mean(axis=0), _MOST_ROWS):
        profile = np.unravel_index(index, occupancy.shape[1:])
        labels = [
            str(occupancy[dim].values[action])
            for dim, action in zip(occupancy.dims[1:], profile, strict=True)
        ]
        rows.append((f"({', '.join(labels)})", mean_of(shares[:, index], 0, 1)))
    return rows


def mean_loads(results: xr.Dataset) -> list[tuple[str, Estimate]]:
    if "mean_load" not in results:
        return []
    loads = results["mean_load"]
    return [
        (str(name), mean_of(runs, 0))
        for name, runs in zip(loads["resource"].values, loads.values.T, strict=True)
    ]


def heaviest(loads: list[tuple[str, Estimate]]) -> list[tuple[str, Estimate]]:
    return [loads[k] for k in largest([load.value for _, load in loads], _MOST_ROWS)]


def summarize(results: xr.Dataset) -> Summary:
    """Means with 95% confidence intervals across runs, and whether the runs still depend on their start."""
    results = one_simulation(results)
    attrs = results.attrs
    checks = "last step only" if "final_gain" in results else "none"
    if "equilibrium_share" in results:
        checks = results["equilibrium_share"].attrs["method"]
    return Summary(
        attrs["game"],
        attrs["rule"],
        attrs["noise"],
        int(attrs["steps"]),
        int(attrs["burn_in"]),
        results.sizes["run"],
        int(attrs["seed"]),
        _measures(results),
        checks + (f", to a tolerance of {attrs['tolerance']:g}" if attrs["tolerance"] else ""),
        top_profiles(results),
        mean_loads(results),
        judge_mixing(results),
        str(attrs["notes"]).splitlines(),
    )
