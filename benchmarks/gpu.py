"""On a GPU machine: check the CUDA engine against the CPU's, then time it beside JAX and CUDA C."""

import argparse
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
from engine import MARKET, PAPER, STAG, job
from harness import best_times, table

import tremble as tr

STEPS = 2000


def jax_market(runs):
    """The same job with vmap over runs and scan over steps. It returns each run's last load on slot 1."""
    # JAX would otherwise take most of the GPU's memory from its rivals.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    import jax
    import jax.numpy as jnp

    rates = tr.rules.formulas.parse("0.1*t^-0.01 + 0.9/t^2")(np.arange(STEPS)).astype(np.float32)
    rates[:2] = 1
    costs = 3.0 ** jnp.arange(1, 11)

    def step(memory, inputs):
        (last, last_payoff, older, older_payoff), (key, rate) = memory, inputs
        explore, choice = jax.random.uniform(key, (2, 100))
        better = jnp.where(last_payoff >= older_payoff, last, older)
        actions = jnp.where(explore < rate, (choice * 10).astype(jnp.int32), better)
        loads = (actions[:, None] == jnp.arange(10)).sum(axis=0)
        return (actions, -(costs + loads)[actions], last, last_payoff), None

    def run(key):
        start = (jnp.zeros(100, jnp.int32), jnp.zeros(100)) * 2
        return (jax.lax.scan(step, start, (jax.random.split(key, STEPS), rates))[0][0] == 0).sum()

    play, keys = jax.jit(jax.vmap(run)), jax.random.split(jax.random.key(1), runs)
    return lambda: np.asarray(play(keys))


def against_peers(options):
    ours = job(MARKET, PAPER, STEPS, options.runs, device=options.device, threads=None)
    theirs = jax_market(options.runs)
    loads = (ours()["final_actions"] == 0).sum("player").values, theirs()
    error = np.sqrt(sum(each.var() for each in loads) / options.runs)
    assert abs(loads[0].mean() - loads[1].mean()) < 5 * error, "The peer plays another game."
    times = best_times({"Tremble": ours, "JAX, vmap and scan": theirs})
    rates = {name: options.runs * STEPS * MARKET.players / seconds for name, seconds in times.items()}
    if options.device == "cuda":
        peer = Path(__file__).with_name("market_cuda.py")
        printed = subprocess.check_output([sys.executable, peer], text=True)
        rates["Hand-written CUDA C"] = max(map(float, re.findall(r"CUDA C (\S+)/s", printed)))
    table(
        f"Demand market on {options.device}, {options.runs:,} runs × {STEPS:,} steps",
        ["Engine", "Billion decisions/s", "Tremble's ratio"],
        [(name, f"{rate / 1e9:.3g}", f"{rates['Tremble'] / rate:.2f}×") for name, rate in rates.items()],
    )


def against_the_cpu(options):
    """Other kinds of job. The CPU plays at most 1,000 of the runs, on one core."""
    random, many = np.random.default_rng(0), options.runs // 5
    weighted = tr.games.demand_market(demands=random.uniform(1, 2, 100))
    ring = tr.games.Graphical([(k, (k + 1) % 100) for k in range(100)], random.random((3, 3)))
    cases = {
        "Market, unequal demands": (weighted, PAPER, many, {}),
        "Market, Gaussian noise": (MARKET, PAPER, many, {"noise": "gaussian:1"}),
        "Market, trial and error": (MARKET, "trial-and-error", many, {"rescale": True}),
        "Market, individual Q": (MARKET, "individual-q", many, {"rescale": True}),
        "Market, default recording": (MARKET, PAPER, many // 4, {"record": None}),
        "Market, few runs": (MARKET, PAPER, 100, {}),
        "Ring of 100 players": (ring, PAPER, many, {}),
        "2×2 table": (STAG, PAPER, 50 * many, {}),
        "2×2 table, perturbed automaton": (STAG, "perturbed-automaton", 50 * many, {}),
    }
    rows = []
    for name, (game, rule, runs, settings) in cases.items():
        counts = {options.device: runs, "one core": min(runs, 1000)}
        jobs = {
            options.device: job(game, rule, STEPS, runs, device=options.device, **settings),
            "one core": job(game, rule, STEPS, counts["one core"], **settings),
        }
        gpu, cpu = (counts[key] * STEPS * game.players / time for key, time in best_times(jobs, 3).items())
        rows.append((name, f"{runs:,}", f"{gpu / 1e9:.3g}", f"{gpu / cpu:,.0f}×"))
    table(f"Other jobs of {STEPS:,} steps", ["Job", "Runs", "Billion decisions/s", "Of one CPU core"], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100_000)
    parser.add_argument("--device", default="cuda", help="cpu tries this script without a GPU")
    options = parser.parse_args()
    if options.device == "cuda":
        subprocess.run([sys.executable, Path(__file__).parents[1] / "tests/gpu_checks.py"], check=True)
    against_peers(options)
    against_the_cpu(options)


if __name__ == "__main__":
    main()
