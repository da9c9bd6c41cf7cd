"""What a player may see beside its own payoff. A rule lists these in ``Traits(observes=...)``."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

from tremble.errors import TrembleError
from tremble.rules.primitives import Player, pick


class Scene(NamedTuple):
    """The step that was just played, from where one player stands."""

    player: int
    players: int
    #: Each player's action, and its true payoff.
    actions: Any
    payoffs: Any


@dataclass(frozen=True)
class Observation:
    """Fields that ``learn`` can read on ``me``, and the function that fills them.

    A float field is a payoff. The player measures it as it does its own: with noise, rescaling and clipping.
    """

    #: Each field's name, with ``int`` or ``float``.
    fields: ClassVar[Mapping[str, type]] = {}
    #: Completes "It sees ...".
    words: ClassVar[str] = "more than its own payoff"

    @staticmethod
    def fill(me: Player, scene: Scene) -> None:
        """Set the fields. It may draw through the primitives, but it cannot read the rule's state."""
        raise NotImplementedError

    def require(self, actions: Sequence[int]) -> None:
        """Refuse a game, given each player's number of actions, in which this makes no sense."""


class Alternatives(Observation):
    """``me.alternatives[k]`` is what action k would have paid. Only the game can say, so it has no `fill`.

    Where one player is drawn to revise, only that one sees them.
    """

    words = "what other actions would have paid"


class Peer(Observation):
    """``me.peer_action`` and ``me.peer_payoff`` are those of another player, drawn afresh at each step."""

    fields = {"peer_action": int, "peer_payoff": float}
    words = "another player's action and payoff"

    @staticmethod
    def fill(me: Player, scene: Scene) -> None:
        drawn = pick(me, scene.players - 1)
        peer = drawn + 1 if drawn >= scene.player else drawn
        me.peer_action, me.peer_payoff = scene.actions[peer], scene.payoffs[peer]

    def require(self, actions: Sequence[int]) -> None:
        if len(actions) < 2 or len(set(actions)) > 1:
            raise TrembleError("Observing a peer needs two or more players, all with as many actions.")
