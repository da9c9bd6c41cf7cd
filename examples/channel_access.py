"""Twelve radios at made-up places share three channels, with a long reach and then a short one."""

import itertools

import numpy as np

import tremble as tr
from tremble.applications import channels

places = np.indices((3, 4)).reshape(2, -1).T[:, ::-1] + np.random.default_rng(1).uniform(-0.25, 0.25, (12, 2))
distance = np.linalg.norm(places[:, None] - places, axis=2)

# A radio that clashes is as well off anywhere, so the rule must be able to drift between equal payoffs.
rule = tr.rules.PayoffLogLinear(
    exploration="geometric(0.2, 1e-4, 50000)", temperature="geometric(0.3, 0.05, 50000)"
)
for reach in (1.35, 1.25):
    pairs = [pair for pair in itertools.combinations(range(12), 2) if distance[pair] < reach]
    game = channels.channel_access(pairs, channels=3, radios=12)
    runs = tr.simulate(game, rule, steps=50_000, runs=100, seed=1, record="summary")
    endings = runs["final_actions"].values
    clear, best = game.evaluate(endings).sum(axis=1), channels.most_clear(game)
    print(
        f"With {len(pairs)} interfering pairs, at most {best} radios can be clear. Runs end with "
        f"{clear.mean():.2f} on average, and {(clear == best).mean():.0%} reach it."
    )
channels.figure(game, endings[0], places).savefig("channels.png")
print("Wrote channels.png.")
