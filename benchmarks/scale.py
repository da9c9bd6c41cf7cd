"""Many cores, event skipping and sweeps."""

import os
import subprocess
import sys
import tempfile

import numpy as np
from engine import MARKET, PAPER, STAG, job
from harness import best_times, table, timed

import tremble as tr

# It plays once for each line that it reads, so that starting Python is not timed.
WORKER = """
import sys, engine
play = engine.job(engine.MARKET, engine.PAPER, 2000, 2000)
for _ in sys.stdin:
    play()
    print(flush=True)
"""


def cores():
    command = [sys.executable, "-c", WORKER]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "cwd": os.path.dirname(__file__)}
    with subprocess.Popen(command, **pipes) as first, subprocess.Popen(command, **pipes) as second:

        def processes():
            for worker in (first, second):
                worker.stdin.write(b"\n")
                worker.stdin.flush()
            assert all(worker.stdout.readline() for worker in (first, second))

        many = best_times({"threads": job(MARKET, PAPER, 2000, 4000, threads=2), "processes": processes})
    million = tr.games.demand_market(10**6)
    single = best_times({n: job(million, PAPER, 1000, 1, threads=n) for n in (os.cpu_count(), 1)}, 3)
    rows = [
        (name, peer, f"{ours:.2f}", f"{theirs:.2f}", f"{theirs / ours:.2f}×")
        for name, peer, (ours, theirs) in (
            ("4,000 runs on two threads", "two processes", many.values()),
            ("One run of a million players, 1,000 steps, all cores", "one core", single.values()),
        )
    ]
    table("Cores, on the demand market", ["Job", "Peer", "Seconds", "Peer, s", "Ratio"], rows)


def events():
    fixed, rows = tr.rules.BestOfTwo(1e-5), []
    for name, game, rule, steps, runs, sample in (
        ("Stag hunt, exploration 1e-5", STAG, fixed, 10**12, 16, 10**7),
        ("Stag hunt, exploration 1/√t", STAG, tr.rules.BestOfTwo("t^-0.5"), 10**12, 16, 10**7),
        ("Demand market, exploration 1e-5", MARKET, fixed, 10**8, 16, 10**5),
    ):
        skipping, result = timed(job(game, rule, steps, runs, method="events", burn_in=steps // 10))
        stepping = best_times({"": job(game, rule, sample, runs)}, 3)[""] * steps / sample
        rows.append(
            (
                name,
                f"{runs} × {steps:.0e}",
                f"{skipping:.1f}",
                f"{stepping:,.0f}",
                f"{stepping / skipping:,.0f}×",
            )
        )
        if game is STAG and rule is fixed:
            occupancy = result["occupancy"].values.reshape(runs, -1)
    table(
        "Event skipping, best-of-two, one core",
        ["Game", "Runs × steps", "Seconds", "Stepping, extrapolated, s", "Ratio"],
        rows,
    )
    exact = tr.exact.stationary(STAG, fixed).values.ravel()
    errors = occupancy.std(axis=0, ddof=1) / np.sqrt(len(occupancy))
    table(
        "Occupancy of the first job's runs",
        ["Profile", "Exact", "Simulated", "Standard error"],
        [
            (profile, f"{law:.6g}", f"{mean:.6g}", f"{error:.1g}")
            for profile, law, mean, error in zip(
                np.ndindex(2, 2), exact, occupancy.mean(axis=0), errors, strict=True
            )
        ],
    )


def sweep_cost():
    rates, rule = np.geomspace(1e-3, 0.3, 40), tr.rules.BestOfTwo(0.1)

    def swept(runs, steps):
        with tempfile.TemporaryDirectory() as store:
            tr.sweep(MARKET, rule, {"exploration": rates}, steps, runs, 1, store=store, record="summary")

    times = best_times(
        {
            "One cell of 1,000 runs × 2,000 steps, alone on one core": job(MARKET, rule, 2000, 1000),
            "Such a cell in a stored sweep of 40, all cores": lambda: swept(1000, 2000),
            "The same with 2 steps: planning, storing and assembling": lambda: swept(1000, 2),
        },
        2,
    )
    rows = [
        (name, f"{seconds / cells:.3f}")
        for (name, seconds), cells in zip(times.items(), (1, 40, 40), strict=True)
    ]
    table("Sweeps on the demand market", ["Job", "Seconds per cell"], rows)
