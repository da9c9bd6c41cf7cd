"""Schedule appliances to flatten their load. With no file named, it uses made-up loads."""

import argparse
from pathlib import Path

import tremble as tr
from tremble.applications import demand_response

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("loads", nargs="?", default=Path(__file__).parent / "data/appliances.csv")
parser.add_argument("--prices", help="a table of prices")
parser.add_argument("--day", help="which day of the tables, as YYYY-MM-DD")
parser.add_argument("--timezone", help="the zone of that day, such as Europe/Berlin")
parser.add_argument("--price-column", help="the heading of the prices")
arguments = parser.parse_args()

game = demand_response.load(**vars(arguments))
print(*game.notes, sep="\n")
rule = tr.rules.SimpleExperimentation(exploration="geometric(0.02, 1e-5, 60000)")
runs = tr.simulate(game, rule, steps=60_000, runs=16, seed=1, record="summary")

endings = runs["final_actions"].values
ratios = [demand_response.peak_to_average(game.loads(profile)) for profile in endings]
cheapest = max(endings, key=lambda profile: game.payoff(profile).sum())
demand_response.export(game, cheapest, "schedule.xlsx")
demand_response.figure(game, cheapest).savefig("demand-response.png")

before, bound = demand_response.peak_to_average(game.original_loads), demand_response.peak_bound(game)
print(f"{game.players} appliances. Peak to average was {before:.2f}.")
print(f"It ends from {min(ratios):.2f} to {max(ratios):.2f} in 16 runs. None can beat {bound:.2f}.")
print("Wrote the cheapest run to schedule.xlsx and demand-response.png.")
