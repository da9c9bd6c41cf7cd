"""Holding exact answers, and the laws of simulations, to a chain that is built by brute force."""

from collections import Counter

import numpy as np
import pytest
from oracle_chain import Chain
from path_checks import simulated
from support import assert_counts, assert_mean

import tremble as tr
from tremble import exact
from tremble.model.binding import bind, each_player

#: At these, a share that vanishes is far below `STABLE`, and the others are at their limits.
FAINT = {"exploration": 1e-150, "rate": 1e-150, "temperature": 1e-5}
STABLE = 1e-9
#: The simulations whose laws are checked.
RUNS, STEPS = 4000, 30


def chain_of(study, rule=None, start=None):
    learners = each_player(bind(study.game, rule or study.rule))
    return Chain(study.plant, learners, start, alike=study.size == "many")


def by_counts(study, profiles, law):
    shares = Counter()
    for profile, share in zip(profiles, law, strict=True):
        shares[tuple(study.plant.counts(profile, 0))] += share
    return shares


def assert_same_law(found, expected):
    keys = sorted({*found, *expected})
    np.testing.assert_allclose(
        *([each.get(key, 0) for key in keys] for each in (found, expected)), rtol=1e-8, atol=1e-12
    )


def assert_same_profiles(found, chain, law):
    assert_same_law(dict(np.ndenumerate(found.values)), dict(zip(chain.profiles, law, strict=True)))


def counted_shares(law):
    return dict(zip(map(tuple, law["count"].values.tolist()), law["probability"].values, strict=True))


def ends_of(study, chain, tolerance=0):
    until = study.until or "equilibrium"
    return np.array([study.plant.holds(until, profile, 0, tolerance) for profile in chain.profiles])


def check_exact_answers(study):
    game, rule, chain = study.game, study.rule, chain_of(study)
    law = chain.laws(7)[-1]
    assert_same_law(
        counted_shares(exact.law_at(game, rule, 6, counted=True)), by_counts(study, chain.profiles, law)
    )
    if not chain.alike:
        assert_same_profiles(exact.law_at(game, rule, 6), chain, law)
        assert tr.pure_nash(game) == [
            each for each in study.plant.profiles() if study.plant.gain(each, 0) == 0
        ]
    for profile in chain.profiles[:: len(chain.profiles) // 20 + 1]:
        assert tr.is_equilibrium(game, profile, tolerance=float(study.tolerance)) == (
            study.plant.gain(profile, 0) <= study.tolerance
        )

    start, until = study.settings["start"], study.settings["until"] or "equilibrium"
    started = chain_of(study, start=start) if start else chain
    waited = exact.waiting_time(game, rule, until=until, start=start)
    assert waited == pytest.approx(started.waiting_time(ends_of(study, started)), rel=1e-6, abs=1e-12)

    law, *others = chain.stationary_laws()
    if others:
        if not chain.alike:
            assert len(exact.stationary_laws(game, rule)) == 1 + len(others)
        with pytest.raises(tr.errors.NotUniqueError):
            (exact.counts if chain.alike else exact.stationary)(game, rule)
        return
    assert_same_law(counted_shares(exact.counts(game, rule)), by_counts(study, chain.profiles, law))
    if not chain.alike:
        assert_same_profiles(exact.stationary(game, rule), chain, law)
    check_stable_set(study)


def check_stable_set(study):
    """It is where the long-run law stays as the noise vanishes."""
    chain = chain_of(study, study.rule.replace(**{name: FAINT[name] for name in study.rule.traits.vanishing}))
    (law,), found = chain.stationary_laws(), exact.stability(study.game, study.rule)
    limit = by_counts(study, chain.profiles, law)
    assert set(found.stable_counts) >= {counts for counts, share in limit.items() if share > STABLE}
    np.testing.assert_allclose(found.count_weights, [limit[each] for each in found.stable_counts], rtol=1e-6)
    if not chain.alike:
        shares = dict(zip(chain.profiles, law, strict=True))
        assert set(found.stable) >= {profile for profile, share in shares.items() if share > STABLE}
        for profile in found.stable:
            assert 0 < float(found.limit[profile]) == pytest.approx(shares[profile], rel=1e-6, abs=0)


def check_law(study, method):
    """Where and when runs end, and what they average, in the study's own recording."""
    plant, burn_in = study.plant, study.settings["burn_in"]
    chain = chain_of(study, start=study.settings["start"])
    recorded = {"record": "default"} if method == "counts" and study.recording == "every-7" else {}
    results = simulated(study, steps=STEPS, runs=RUNS, method=method, **recorded)
    ends = ends_of(study, chain, study.tolerance) if study.until else np.zeros(len(chain.profiles), bool)
    laws = chain.laws(STEPS, ends, burn_in)
    stops = laws * ends * (np.arange(STEPS) >= burn_in)[:, None]
    expected = by_counts(study, chain.profiles, stops[:-1].sum(axis=0) + laws[-1])
    if method == "counts":
        found = Counter(map(tuple, results["final_counts"].values.tolist()))
    else:
        found = by_counts(study, map(tuple, results["final_actions"].values.tolist()), [1] * RUNS)
    keys = list({*found, *expected})
    assert_counts([found[key] for key in keys], [expected[key] for key in keys])

    last = np.full(RUNS, STEPS - 1)
    if study.until:
        stopped = results["stop_step"].fillna(STEPS).values.astype(int)
        assert_counts(np.bincount(stopped, minlength=STEPS + 1), [*stops.sum(axis=1), 1 - stops.sum()])
        last = np.minimum(stopped, last)
    values = {"mean_welfare": [sum(plant.payoffs(each, 0, designed=False)) for each in chain.profiles]}
    if "mean_gain" in results and results["mean_gain"].attrs["method"] == "every step":
        gains = [plant.gain(each, 0) for each in chain.profiles]
        values |= {"mean_gain": gains, "equilibrium_share": [gain <= study.tolerance for gain in gains]}
    for name, each in values.items():
        each = np.array(each, dtype=float)
        # A sum over the counted steps is linear in the law. Runs too rare to be among these may add to it.
        unseen = 14 / RUNS * np.ptp(each) + 1e-9
        assert_mean(results[name].values * (last + 1 - burn_in), (laws[burn_in:] @ each).sum(), slack=unseen)
