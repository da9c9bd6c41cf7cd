"""Drivers learn their routes. With no files named, it uses a made-up town."""

import argparse
from pathlib import Path

import tremble as tr
from tremble.applications import routing

data = Path(__file__).parent / "data"
parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("network", nargs="?", default=data / "town_net.tntp")
parser.add_argument("trips", nargs="?", help="by default, the _trips file beside the network")
parser.add_argument("--trips-per-driver", type=float, default=20)
parser.add_argument("--toll-factor", type=float)
parser.add_argument("--distance-factor", type=float)
arguments = parser.parse_args()

game = routing.load(**vars(arguments), routes=10)
rule = tr.rules.SimpleExperimentation(exploration="geometric(0.02, 1e-5, 30000)")
flows = tr.simulate(game, rule, steps=30_000, runs=8, seed=1, record="load", every=100)["load"]

equilibrium = routing.equilibrium_flows(game)
reference, bound = equilibrium.flows, equilibrium.bound
objectives = [game.network.objective(ending) for ending in flows.values[:, -1]]
routing.figure(game, flows["step"].values, flows.values[0], reference).savefig("routing.png")

print(f"{game.players:,} drivers.")
print(f"The objective ends from {min(objectives):,.0f} to {max(objectives):,.0f} in 8 runs.")
print(f"Divisible traffic's equilibrium has {bound:,.0f}, to a relative gap of {equilibrium.gap:.1g}.")
for shortcut in (True, False):
    braess = tr.load_game("braess", shortcut=shortcut)
    ending = tr.simulate(braess, rule, steps=30_000, runs=8, seed=1, burn_in=29_000)["mean_welfare"].median()
    print(
        f"Braess's six drivers, {'with' if shortcut else 'without'} the shortcut: total time {-ending:.0f}."
    )
print("Wrote routing.png.")
