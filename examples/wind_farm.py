"""Turbines learn their yaw from the farm's power, against FLORIS. Needs the wind extra."""

import argparse

import tremble as tr
from tremble.applications import wind

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--rows", type=int, default=1, help="rows of three turbines")
rows = parser.parse_args().rows

# The wind blows along the rows, so yawing to one side is enough.
game, steps = wind.WindFarm(wind.grid_farm(rows, 3), yaws=range(0, 30, 5)), 600 * rows
rule = tr.rules.SafeExperimentation(exploration=tr.schedules.Geometric(0.6 / rows, 0.1 / rows, steps))
runs = tr.simulate(game, rule, steps=steps, runs=4, seed=1, record=["actions", "welfare"], every=1)

# This rule's benchmark is the best profile that it has played.
learned = runs["actions"].isel(step=runs["welfare"].argmax("step")).values
for profile in learned:
    print(f"Learned {game.angles(profile).tolist()}: {game.payoff(profile)[0] - 1:+.2%} power.")
print(f"The four runs tried {game.evaluations:,} profiles in all.")
angles, ratio = wind.floris_optimum(game)
print(f"FLORIS's own optimiser, free of the 5° grid: {angles.round(1).tolist()}: {ratio - 1:+.2%} power.")
wind.figure(game, learned[0]).savefig("wind-farm.png")
print("Wrote wind-farm.png.")
