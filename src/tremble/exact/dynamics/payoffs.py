"""What each option pays in a large population, from the share of its kind that takes each."""

from collections.abc import Callable
from functools import partial

import numpy as np

from tremble.arrays import Floats
from tremble.games import Game, Population
from tremble.games.crowd import Crowd
from tremble.games.crowd_payoffs import Paymaster

#: The most that a mean over all profiles takes in.
MOST_PROFILES = 100_000


def mean_payoffs(game: Game, crowd: Crowd) -> tuple[Callable[[Floats], Floats], str]:
    """The function, and words for it."""
    if crowd.limit:
        return crowd.limit, "the limit's payoffs"
    if not isinstance(game.original, Population) and game.has_at_most(MOST_PROFILES):
        return partial(_matched, crowd, game.table().payoffs), "the mean payoffs of groups drawn from it"
    return partial(_interpolated, crowd, Paymaster(crowd)), "payoffs interpolated between whole counts"


def _matched(crowd: Crowd, payoffs: Floats, shares: Floats) -> Floats:
    mixes, means = np.split(shares, crowd.first[1:-1]), []
    for player in crowd.examples:
        values = np.moveaxis(payoffs[..., player], player, 0)
        for kind in np.delete(crowd.player_kinds, player)[::-1]:
            # Summed in one order for all actions, so that ties stay ties.
            values = (values * mixes[kind]).sum(axis=-1)
        means.append(values)
    return np.concatenate(means)


def _interpolated(crowd: Crowd, paymaster: Paymaster, shares: Floats) -> Floats:
    # Rounding the running sums up past a common threshold divides the counts into simplices.
    running = np.cumsum(shares * crowd.sizes[crowd.kind_of]).clip(0, crowd.sizes.sum())
    running[crowd.first[1:] - 1] = np.cumsum(crowd.sizes)
    running = np.minimum.accumulate(running[::-1])[::-1]
    cuts = np.unique(np.append(running % 1, [0.0, 1.0]))
    rounded = np.floor(running) + (running % 1 > cuts[:-1, None])
    counts = np.diff(rounded, axis=1, prepend=0).astype(np.int64)
    # One who takes an option is paid by the table. For an option that nobody takes, one moves there.
    paid, rows = paymaster(counts), np.arange(len(counts))[:, None]
    fullest = np.column_stack(
        [a + counts[:, a:b].argmax(axis=1) for a, b in zip(crowd.first, crowd.first[1:], strict=False)]
    )
    held = np.where(counts > 0, np.arange(counts.shape[1]), fullest[:, crowd.kind_of])
    return np.asarray(np.diff(cuts) @ paid[rows, held, crowd.action_of])
