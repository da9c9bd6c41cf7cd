"""Several rules on one game, under the same budget and noise."""

from tremble.studies.comparison.comparing import compare
from tremble.studies.comparison.entries import Entry
from tremble.studies.comparison.ranking import Comparison

__all__ = ["Comparison", "Entry", "compare"]
