"""What ``tremble converge`` says."""

import math
from typing import Any

import xarray as xr

from tremble.exact.bounds import PublishedBounds
from tremble.report.page import Caution, Grid, Heading, Page, yes_no

_PARTS = ("1. Rates fall strictly to 0", "2. Joint exploration diverges", "3. Deviations are negligible")


def convergence_facts(curve: xr.Dataset, bounds: PublishedBounds | None) -> dict[str, Any]:
    facts = {"rule": curve.attrs["rule"], "method": curve.attrs["method"], **_lists(curve)}
    return facts | {"published": published_facts(bounds)} if bounds else facts


def published_facts(bounds: PublishedBounds) -> dict[str, Any]:
    assumption = [{"holds": part.holds, "evidence": part.evidence} for part in bounds.assumption]
    return vars(bounds) | {"assumption": assumption, "theorem": _lists(bounds.theorem)}


def _lists(by_step: xr.Dataset) -> dict[str, Any]:
    return {str(name): by_step[name].values.tolist() for name in ("step", *by_step)}


def convergence_page(
    title: str, steps: list[int], curve: xr.Dataset | None, bounds: PublishedBounds | None
) -> Page:
    """The exact curve, the published bounds, or both."""
    page: Page = [Heading(title)]
    columns, rows = ["Step"], [[f"{step:,}"] for step in steps]
    if curve is not None:
        page += map(Caution, curve.attrs["notes"].splitlines())
        columns += ["D(t), exact", "Chance of a stable state"]
        for row, step in zip(rows, steps, strict=True):
            row += [f"{curve[name].sel(step=step).item():.9g}" for name in ("distance", "stable_probability")]
    if bounds is None:
        return [*page, Grid(columns, rows)]
    columns += ["Best t*", "Theorem 1's bracket", "Published bound"]
    for row, step in zip(rows, steps, strict=True):
        row += _theorem_cells(bounds.theorem.sel(step=step))
    return [*page, Grid(columns, rows), *_published(bounds)]


def _power(exponent: float, base: int = 10) -> str:
    text = f"{exponent:.5g}"
    return f"{base}^({text})" if "e" in text else f"{base}^{text}"


def _theorem_cells(at: xr.Dataset) -> list[str]:
    t_star, bracket, log10_product = (at[name].item() for name in ("t_star", "bracket", "log10_product"))
    if math.isnan(t_star):
        return ["", "", "2"]
    return [f"{int(t_star):,}", f"{bracket:.4g}", f"min(2, {_power(log10_product)})"]


def _published(bounds: PublishedBounds) -> Page:
    rows = [
        (name, yes_no(part.holds), part.evidence)
        for name, part in zip(_PARTS, bounds.assumption, strict=True)
    ]
    constant = f"{_power(bounds.log10_constant)} = {_power(bounds.log10_constant / math.log10(2), 2)}"
    text = (
        f"As published, and not a guarantee: Corollary 2's constant is C = {constant}. It needs every rate "
        f"at most {_power(bounds.log10_largest_rate)}, which "
        f"{'holds' if bounds.condition_holds else 'does not hold'} at the last step."
    )
    if bounds.log10_iterations is not None:
        steps = _power(bounds.log10_iterations)
        text += f" The explicit rate gives D(t) ≤ {bounds.accuracy:g} after {steps} steps."
    return [Grid(["Assumption 1", "Holds", "Because"], rows), text]
