"""One player's branches in many situations at once. Each distinct situation is enumerated only once."""

import math
import traceback
from typing import Any, NamedTuple

import numpy as np

from tremble.errors import TrembleError
from tremble.exact.branches import Branch, Enumerator, State, merged
from tremble.exact.graph import Ints
from tremble.exact.model import Model
from tremble.exact.numbering import Numbering, distinct, distinct_rows
from tremble.exact.symbols import Formula, OpaqueUseError, product


class FieldMattersError(Exception):
    """`learn` turned out to read, or to keep, a field that was thought to be overwritten."""


class Fan(NamedTuple):
    """Situation k has ``counts[k]`` branches, from column ``first[k]`` of ``branches``."""

    #: The numbers of a formula, an action and a state, as three rows.
    branches: Ints
    first: Ints
    counts: Ints


class Responses:
    """One player's own states, numbered from the blank one, and its branches from each.

    ``ignored`` holds the fields that `learn` is taken to overwrite unread, so that states which differ only
    in those learn alike. A field that proves to matter is removed from it.
    """

    def __init__(
        self, model: Model, player: int, symbolic: bool, formulas: Numbering[Formula], ignored: set[str]
    ) -> None:
        rule, actions = model.learners[player].rule, model.game.actions
        self.player, self.traits = player, rule.traits
        #: What this player's action counts for in a profile's row-major index.
        self.stride = math.prod(actions[player + 1 :])
        self._enumerator = Enumerator(rule, actions[player], model.parameters(player, symbolic))
        self._formulas, self._ignored = formulas, ignored
        self._states = Numbering(self._enumerator.blank)
        self._known: dict[str, dict[int, Ints]] = {"start": {}, "act": {}, "learn": {}, "settle": {}}
        #: As (earlier players' actions, own action, later players' actions).
        self._payoffs = model.payoffs[:, player].reshape(-1, actions[player], self.stride)
        self._examples, self._views = self._profile_views()

    def _profile_views(self) -> tuple[Ints, Ints]:
        """Number the views that the player can have of a profile: without and then with alternatives.

        Returns a profile for each view, and the view of each profile as (with alternatives, profile).
        """
        shape = self._payoffs.shape
        action = np.broadcast_to(np.arange(shape[1])[:, None], shape).ravel()
        paid = np.unique(self._payoffs, return_inverse=True)[1].reshape(shape)
        examples, views = distinct_rows([action, paid.ravel()])
        if not self.traits.full_information:
            return examples, views[None]
        lines = distinct_rows(own.ravel() for own in paid.swapaxes(0, 1))[1].reshape(shape[0], 1, -1)
        more, informed = distinct_rows([action, np.broadcast_to(lines, shape).ravel()])
        return np.append(examples, more), np.array([views, len(examples) + informed])

    def fan(self, phase: str, states: Ints, profiles: Any = 0, movers: Any = -1) -> Fan:
        """The branches of one function, for each own state, profile played and player drawn to revise."""
        revising = movers == self.player if self.traits.one_mover else 1
        views: Any = 0
        if phase == "learn":
            own, place = distinct(states)
            states = np.array([self._without_ignored(state) for state in own.tolist()])[place]
        if phase in ("learn", "settle"):
            views = self._views[revising * int(self.traits.full_information), profiles]
        situations, place = distinct((states * len(self._examples) + views) * 2 + revising)
        known = self._known[phase]
        found = [known[k] if k in known else self._numbered(phase, k) for k in situations.tolist()]
        counts = np.array([len(branches) for branches in found])
        return Fan(np.concatenate(found).T, (np.cumsum(counts) - counts)[place], counts[place])

    def _without_ignored(self, state: int) -> int:
        fields = zip(self._enumerator.rule.state, self._states.items[state], strict=True)
        return self._states(tuple(None if name in self._ignored else value for name, value in fields))

    def _numbered(self, phase: str, situation: int) -> Ints:
        (number, view), revising = divmod(situation // 2, len(self._examples)), bool(situation % 2)
        state = self._states.items[number]
        arguments: tuple[Any, ...] = ()
        seen: dict[str, Any] = {"revising": revising} if self.traits.one_mover else {}
        if phase in ("learn", "settle"):
            rest, later = divmod(int(self._examples[view]), self.stride)
            earlier, action = divmod(rest, self._enumerator.actions)
            arguments = action, float(self._payoffs[earlier, action, later])
            if self.traits.full_information and revising:
                seen["alternatives"] = tuple(self._payoffs[earlier, :, later].tolist())
        if phase == "settle":
            # Joining `start` to it here, and not across players, spares a copy per starting profile.
            branches = merged(
                Branch(product(started.probability, chance), None, after)
                for started in self._enumerate("start", state, (), seen)
                for chance, _, after in self._enumerate(phase, started.state, arguments, seen)
            )
        else:
            branches = self._enumerate(phase, state, arguments, seen)
        numbers = [
            (self._formulas(chance), result if phase == "act" else 0, self._states(after))
            for chance, result, after in branches
        ]
        return self._known[phase].setdefault(situation, np.array(numbers, dtype=np.int64))

    def _enumerate(self, phase: str, state: State, arguments: Any, seen: Any) -> list[Branch]:
        name, actions = self._enumerator.rule.name, self._enumerator.actions
        try:
            branches = self._enumerator.branches(phase, state, *arguments, **seen)
        except (OpaqueUseError, TrembleError):
            raise
        except Exception as error:
            missing = error.name if isinstance(error, AttributeError) else None
            if missing in self._ignored:
                self._ignored.remove(missing)
                raise FieldMattersError from None
            if missing == "step":
                raise TrembleError(
                    f"{name} reads the step number, so it is not finite. Use a schedule."
                ) from None
            place = traceback.extract_tb(error.__traceback__)[-1]
            raise TrembleError(
                f"{place.filename}, line {place.lineno}: {name} failed with {type(error).__name__}: {error}"
            ) from error
        if phase == "act" and any(branch.result not in range(actions) for branch in branches):
            raise TrembleError(f"The rule {name} returned an action outside 0 to {actions - 1}.")
        return branches
