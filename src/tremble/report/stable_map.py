"""An exact sweep's stable outcomes or waiting times, as plain data and as a page."""

import json
import math
from typing import Any

import numpy as np
import xarray as xr

from tremble.display import Caution, Grid, Heading, Page
from tremble.limits import count_text

_MOST_ROWS = 60
NO_ANSWER = "no answer"


def _steps_text(log: float) -> str:
    if log == math.inf:
        return "maybe never"
    return f"{math.exp(log):,.6g}" if log < 700 else count_text(log / math.log(10))


def verdicts_of(results: xr.Dataset) -> Any:
    """In words, with an axis for each swept name."""
    if "until" in results.attrs:
        words = np.vectorize(_steps_text)(results["log_waiting_time"].fillna(0).values)
    else:
        words = np.char.add(results["stable"].values, np.where(results["proved"].values, "", ", only local"))
    return np.where(results["error"].values == "", words, NO_ANSWER)


def map_facts(results: xr.Dataset) -> dict[str, Any]:
    names = json.loads(results.attrs["swept"])
    cells = results.drop_dims("action", errors="ignore").to_dataframe(dim_order=names).reset_index()
    return {"game": results.attrs["game"], "rule": results.attrs["rule"], "cells": cells.to_dict("records")}


def map_page(results: xr.Dataset) -> Page:
    names, cells = json.loads(results.attrs["swept"]), map_facts(results)["cells"]
    rows = [
        [
            *(f"{cell[name]:g}" if isinstance(cell[name], float) else str(cell[name]) for name in names),
            verdict,
        ]
        for cell, verdict in zip(cells[:_MOST_ROWS], verdicts_of(results).ravel(), strict=False)
    ]
    until = results.attrs.get("until")
    subject = f"The wait for {until}" if until else "What is stable"
    page: Page = [Heading(f"{subject} under {results.attrs['rule']} on {results.attrs['game']}")]
    page.append(Grid([*names, "Mean steps" if until else "Stable"], rows))
    if len(cells) > _MOST_ROWS:
        page.append(f"These are the first {_MOST_ROWS} of {len(cells):,} cells. --json has them all.")
    if errors := [cell["error"] for cell in cells if cell["error"]]:
        page.append(Caution(f"{len(errors):,} of the cells have no answer. The first: {errors[0]}"))
    return page
