"""What the studies leave out is refused."""

import itertools

import pytest
from path_checks import simulated
from random_studies import REFUSALS, Study

import tremble as tr


@pytest.mark.parametrize(
    ("words", "conflict"), REFUSALS, ids=lambda each: "+".join(each) if isinstance(each, dict) else ""
)
def test_what_the_studies_leave_out_is_refused(words, conflict):
    for levels in itertools.product(*conflict.values()):
        with pytest.raises(tr.TrembleError, match=words):
            simulated(
                Study({"kind": "slots", "size": "three"} | dict(zip(conflict, levels, strict=True))), runs=1
            )
