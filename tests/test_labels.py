import numpy as np
import pandas as pd
import pytest
from support import DATA

import tremble as tr
from tremble.exact import Chain, stability_from_resistances
from tremble.games import Table

WEATHER = DATA / "games/agents_chain.csv"


@pytest.mark.parametrize("index_col", [0, None])
def test_a_chain_whose_rows_and_columns_differ_in_order(index_col):
    chain = Chain(pd.read_csv(WEATHER, index_col=index_col))
    assert chain.stationary().to_dict() == pytest.approx({"sun": 6 / 7, "rain": 1 / 7})
    assert chain.stationary_laws()["sun"].tolist() == pytest.approx([6 / 7])
    assert chain.recurrent_classes() == [chain.names] == [["rain", "sun"]]
    assert chain.hitting_time("sun", "rain") == chain.hitting_time(1, [0]) == pytest.approx(10)
    with pytest.raises(tr.TrembleError, match="Did you mean 'sun'"):
        chain.hitting_time("sunn", "rain")


def test_states_that_are_numbers():
    rows = [[0.1, 0.9], [0.4, 0.6]]
    chain = Chain(pd.DataFrame(rows, [1, 2], ["2", "1"]))
    assert chain.hitting_time(1, 2) == pytest.approx(10)
    with pytest.raises(tr.TrembleError, match="Unknown state 0"):
        chain.hitting_time(0, 1)
    assert Chain(pd.DataFrame(rows, columns=[1, 0])).stationary()[0] == pytest.approx(6 / 7)
    assert Chain(pd.DataFrame(rows)).stationary().tolist() == Chain(rows).stationary().tolist()


@pytest.mark.parametrize("seed", range(8))
def test_no_answer_depends_on_the_order_of_labels(seed):
    random, names = np.random.default_rng(seed), [list("abcd"), list(range(4))][seed % 2]
    first, second = random.integers(1, 4, (2, 4, 4))

    def shuffled(values, columns=names):
        return pd.DataFrame(values, names, columns).iloc[random.permutation(4), random.permutation(4)]

    for game, plain in [
        (Table.symmetric(shuffled(first)), Table.symmetric(first, action_names=list(map(str, names)))),
        (
            Table.bimatrix(shuffled(first, list("wxyz")), shuffled(second, list("wxyz"))),
            Table.bimatrix(first, second, action_names=[names, list("wxyz")]),
        ),
    ]:
        order = [[game.labels(k).index(label) for label in plain.labels(k)] for k in (0, 1)]
        assert np.array_equal(game.payoffs[np.ix_(*order)], plain.payoffs)
    found = stability_from_resistances(shuffled(first), shuffled(second))
    expected = stability_from_resistances(first, second)
    assert sorted(found.stable) == [names[k] for k in expected.stable] and found.tree.root in found.stable
    assert found.limit[names].tolist() == pytest.approx(expected.limit)
    assert found.potential[names].tolist() == expected.potential.tolist()


def test_labels_on_one_axis_or_one_matrix():
    frame = pd.DataFrame([[4, 0], [3, 2]], columns=["stag", "hare"])
    assert Table.symmetric(frame).payoff(["hare", "stag"]).tolist() == [3, 0]
    assert Table.bimatrix(np.eye(2), frame).payoff([1, "stag"]).tolist() == [0, 3]
    assert Table.symmetric(frame, action_names=["S", "H"]).labels(1) == ("S", "H")


def test_labels_that_do_not_match_are_refused():
    frame = pd.DataFrame(np.eye(2), ["a", "b"], ["b", "a"])
    for attempt, message in [
        (lambda: Table.symmetric(frame.rename(columns={"a": "c"})), r"\['b', 'c'\].*to_numpy"),
        (lambda: Table.bimatrix(frame, frame.rename(index={"a": "c"})), "column matrix's rows"),
        (lambda: Chain(frame.rename(index={"a": "b"})), "more than one row labelled 'b'"),
        (lambda: Chain(frame * 2), "row a sums to 2"),
        (lambda: Table.symmetric(frame, action_names=["b", "a"]), "another order"),
        (lambda: stability_from_resistances(frame, np.ones((2, 2))), "needs labels too"),
    ]:
        with pytest.raises(tr.TrembleError, match=message):
            attempt()
