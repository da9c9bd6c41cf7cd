"""A published work's claims, each beside what was measured."""

import itertools
from dataclasses import dataclass

from tremble.display import Grid, Heading, Page, Picture
from tremble.report.statistics.intervals import Estimate

HOLDS, FAILS, UNCLEAR = "holds", "fails", "not resolved"


@dataclass(frozen=True)
class Claim:
    claim: str
    measured: str
    verdict: str


@dataclass(frozen=True)
class Reproduction:
    title: str
    method: str
    claims: list[Claim]
    pictures: list[Picture]
    #: What goes beyond the work, under a heading of its own.
    sequel: "Reproduction | None" = None

    @property
    def parts(self) -> list["Reproduction"]:
        return [self, *self.sequel.parts] if self.sequel else [self]

    def page(self) -> Page:
        rows = [(claim.claim, claim.measured, claim.verdict) for claim in self.claims]
        verdicts = Grid(["Claim", "Measured", "Verdict"], rows)
        rest = self.sequel.page() if self.sequel else []
        return [Heading(self.title), self.method, verdicts, *self.pictures, *rest]


def verdict(holds: object) -> str:
    return HOLDS if holds else FAILS


def rising(*estimates: Estimate) -> str:
    """Whether sampled values rise in this order, as far as their confidence intervals can tell."""
    spans = [(e.low, e.high) for e in estimates if e.low is not None and e.high is not None]
    if len(spans) < len(estimates):
        return UNCLEAR
    pairs = list(itertools.pairwise(spans))
    if all(first[1] < second[0] for first, second in pairs):
        return HOLDS
    return FAILS if any(first[0] > second[1] for first, second in pairs) else UNCLEAR
