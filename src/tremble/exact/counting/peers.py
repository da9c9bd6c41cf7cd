"""The peers that a player may see, and with what chance, from the counts alone."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from tremble.arrays import Floats, Ints
from tremble.exact.markov.logarithms import log_sum
from tremble.model.census import Census, Party


@dataclass(frozen=True)
class SeenPeer:
    """A kind of peer that may be seen in some rows, with the log of its chance in each."""

    rows: Ints
    log: Floats
    #: What is set on ``me``. A payoff has an entry for each of those rows.
    fields: dict[str, Any]


def peers_seen(
    census: Census,
    party: Party,
    option: int,
    revising: bool,
    counts: Ints | Floats,
    payoffs: Floats,
    own: float = 1,
) -> Iterator[SeenPeer]:
    """For a player that takes ``option``, and is ``own`` of its count.

    ``counts`` are (row, option), and ``payoffs`` (row, option, action).
    """
    crowd = census.crowd
    imitates = party.imitates
    if imitates is None or (imitates.itself and not revising):
        itself = {} if imitates is None else {"peer_action": int(crowd.action_of[option])}
        yield SeenPeer(np.arange(len(counts)), np.zeros(len(counts)), itself)
        return
    watched = np.flatnonzero(crowd.circles[crowd.kind_of] == crowd.circles[party.kind])
    weights = counts[:, watched].astype(np.float64)
    if not imitates.itself and crowd.sizes[crowd.circles == crowd.circles[party.kind]].sum() > 1:
        weights -= own * (watched == option)
    paid = np.where(
        weights > 0, party.learner.sensor.scaled(payoffs[:, watched, crowd.action_of[watched]]), -np.inf
    )
    with np.errstate(divide="ignore", invalid="ignore"):
        logs, gaps = np.log(weights), paid - paid.max(axis=1, keepdims=True)
        if imitates.selection:
            logs += np.where(gaps == 0, 0.0, imitates.selection * gaps)
    logs -= log_sum(logs)[:, None]
    for position, peer in enumerate(watched):
        if (rows := np.flatnonzero(logs[:, position] > -np.inf)).size:
            fields: dict[str, Any] = {"peer_action": int(crowd.action_of[peer])}
            if "peer_payoff" in party.learner.spec.observed:
                fields["peer_payoff"] = paid[rows, position]
            yield SeenPeer(rows, logs[rows, position], fields)
