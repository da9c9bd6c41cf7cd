"""The CPU engine against NumPy and C, and how its time and memory grow."""

import contextlib
import os
import platform
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import numpy_peers as peers
from harness import best_times, in_fresh_process, paired, table
from llvmlite import binding

import tremble as tr
from tremble.compiler.loops import natural_width
from tremble.rules.schedules.parsing import parse

PAPER = tr.rules.BestOfTwo("0.1*t^-0.01", deviation="0.9/t^2")
MARKET, STAG = tr.games.get("demand-market"), tr.games.get("stag-hunt")


def job(game, rule, steps, runs, **settings):
    settings = {"seed": 1, "record": "summary", "threads": 1} | settings
    # The loop that is compiled depends on the size of the job. Stopping at the first report spares the rest.
    with contextlib.suppress(StopIteration):
        tr.simulate(game, rule, steps, runs, **settings, progress=lambda done: next(iter(())))
    return lambda: tr.simulate(game, rule, steps, runs, **settings)


def c_builds(folder):
    """The C yardstick at each vector width that Tremble may use."""
    flags = [[]]
    if platform.machine() == "x86_64":
        wide = natural_width() == 16
        flags = [[f"-mprefer-vector-width={bits}"] for bits in (256, 512)] if wide else [["-mno-avx512f"]]
    for number, extra in enumerate(flags):
        program, source = Path(folder, f"market{number}"), Path(__file__).with_name("market.c")
        command = ["gcc", "-O3", "-march=native", *extra, "-fno-trapping-math", source, "-o", program, "-lm"]
        subprocess.run(command, check=True)
        yield lambda program=program: subprocess.check_output([program, "1000", "2000"])


def against_peers():
    rates = parse("0.1*t^-0.01 + 0.9/t^2")(np.arange(2000))
    automaton, rule = tr.rules.PerturbedAutomaton(), tr.rules.BestOfTwo(0.1)
    wide = tr.games.Table(np.random.default_rng(0).random((10, 10, 2)))

    def numpy_market():
        return peers.best_of_two(peers.market_payoffs(1000), 10, 100, rates, 1000)

    def numpy_stag():
        return peers.best_of_two(peers.table_payoffs(STAG.payoffs, 1000), 2, 2, [0.1] * 20_000, 1000)

    def numpy_automaton(game):
        payoffs = peers.table_payoffs(game.payoffs, 1000)
        return lambda: peers.perturbed_automaton(payoffs, game.actions[0], 2, 0.1, 0.01, 20_000, 1000)

    def small(game, rule):
        return job(game, rule, 20_000, 1000)

    market, base = job(MARKET, PAPER, 2000, 1000), job(MARKET, rule, 2000, 1000)
    # A peer that played another game would prove nothing. The standard error of each mean is 0.08.
    first_loads = (numpy_market() == 0).sum(axis=1), (market()["final_actions"] == 0).sum("player")
    assert abs(first_loads[0].mean() - first_loads[1].mean()) < 0.6
    cooled, noisy = tr.rules.BestOfTwo(1e-3), {"noise": "gaussian:10"}
    with tempfile.TemporaryDirectory() as folder:
        cases = [
            ("Demand market", "hand-written C", 2e8, market, *c_builds(folder)),
            ("Demand market", "NumPy", 2e8, market, numpy_market),
            ("2×2 table", "NumPy", 4e7, small(STAG, rule), numpy_stag),
            ("2×2 table, perturbed automaton", "NumPy", 4e7, small(STAG, automaton), numpy_automaton(STAG)),
            ("10×10 table, perturbed automaton", "NumPy", 4e7, small(wide, automaton), numpy_automaton(wide)),
            ("Market, exploration 0.001", "exploration 0.1", 2e8, job(MARKET, cooled, 2000, 1000), base),
            ("Market, Gaussian noise", "no noise", 2e8, job(MARKET, rule, 2000, 1000, **noisy), base),
            ("2×2 table, one run", "1,000 runs", 4e7, job(STAG, rule, 2 * 10**7, 1), small(STAG, rule)),
        ]
        rows = []
        for name, peer, decisions, *jobs in cases:
            ours, ratio = paired(*jobs, rounds=3 if peer == "NumPy" else 11)
            rows.append((name, peer, f"{decisions / ours / 1e6:.0f}", f"{ratio:.2f}×"))
    title = f"One core, {32 * natural_width()}-bit vectors"
    table(title, ["Job", "Peer", "Million decisions/s", "Speed against the peer"], rows)


def at_each_width():
    """Most processors have no AVX-512, so one that has it is also measured without."""
    against_peers()
    if natural_width() == 16:
        older = "znver3" if binding.get_host_cpu_name().startswith("znver") else "skylake"
        narrow = {"NUMBA_CPU_NAME": older, "NUMBA_CPU_FEATURES": ""}
        command = [sys.executable, "-c", "import engine; engine.against_peers()"]
        subprocess.run(command, cwd=Path(__file__).parent, env=os.environ | narrow, check=True)


def starting():
    def command(cache, *arguments):
        environment = os.environ | {"NUMBA_CACHE_DIR": str(cache)}
        return lambda: subprocess.check_output([sys.executable, *arguments], env=environment)

    def from_nothing(cache, *arguments):
        run = command(cache, "-m", "tremble", *arguments)
        return lambda: (shutil.rmtree(cache, ignore_errors=True), run())

    with tempfile.TemporaryDirectory() as folder:
        cache, market = Path(folder, "cache"), ("simulate", "demand-market")
        imports = command(cache, "-c", "import numba, scipy, xarray")
        jobs = {
            "`tremble simulate demand-market`, the first time": from_nothing(cache, *market),
            "The same again": command(cache, "-m", "tremble", *market),
            "`tremble compare stag-hunt`, the first time": from_nothing(cache, "compare", "stag-hunt"),
            "The same with `--threads 1`": from_nothing(cache, "compare", "stag-hunt", "--threads", "1"),
        }
        found = {name: paired(run, imports, rounds=3) for name, run in jobs.items()}
    rows = [(name, f"{seconds:.1f}", f"{1 / ratio:.1f}×") for name, (seconds, ratio) in found.items()]
    table("Starting", ["Command", "Seconds", "Against importing Numba, SciPy and xarray"], rows)


def growth():
    rule = tr.rules.BestOfTwo(0.1)
    jobs = {
        "100 players, 10 actions, 2,000 steps, 256 runs": job(MARKET, rule, 2000, 256),
        "10× the players": job(tr.games.demand_market(1000), rule, 2000, 256),
        "10× the actions": job(tr.games.demand_market(slots=100), rule, 2000, 256),
        "10× the steps": job(MARKET, rule, 20_000, 256),
        "10× the runs": job(MARKET, rule, 2000, 2560),
        "100,000 players, 2 runs": job(tr.games.demand_market(100_000), rule, 2000, 2),
        "Default recording": job(MARKET, rule, 2000, 256, record=None),
        "Uniform noise": job(MARKET, rule, 2000, 256, noise="uniform:10"),
    }
    times = best_times(jobs, 3)
    base = next(iter(times.values()))
    table(
        "Growth on the demand market, one core",
        ["Job", "Seconds", "Ratio"],
        [(n, f"{t:.2f}", f"{t / base:.1f}") for n, t in times.items()],
    )


def memory():
    rows = []
    for runs, steps, record in ((1, 10**7, None), (100, 10**5, None), (5000, 2000, "summary")):
        call = (
            f"tr.simulate(tr.load_game('demand-market'), 'best-of-two', {{}}, {runs}, 1, record={record!r})"
        )
        seconds, megabytes = in_fresh_process(call.format(2), call.format(steps))
        rows.append((f"{runs:,} × {steps:,}", record or "default", f"{seconds:.1f}", f"{megabytes:.0f}"))
    table(
        "10⁹ decisions on the demand market, all cores",
        ["Runs × steps", "Recording", "Seconds", "Peak MB"],
        rows,
    )
