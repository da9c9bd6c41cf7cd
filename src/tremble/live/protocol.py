"""An agent or a fleet over JSON lines.

A change is acknowledged only once it is on disk. A measurement names its step, so one that is sent again
after a crash is recognised, and every other change can be made twice. A new action is a change too: drawn
again after a restart, it might meet other values or a freeze, and be credited with another action's payoff.
"""

import json
from collections.abc import Iterator, Mapping
from typing import IO, Any

import numpy as np

from tremble.disk import FilePath
from tremble.errors import TrembleError, require_known
from tremble.live import inputs, state_file
from tremble.live.agent import Agent
from tremble.live.fleet import Fleet

#: In bytes, and so many more for each agent after the first.
LONGEST_LINE, _LINE_PER_AGENT = 65_536, 1024
#: For each op, the keys that it needs and those that it may have.
_KEYS: dict[str, tuple[set[str], set[str]]] = {
    "ask": (set(), {"agents", "signal", "available"}),
    "tell": ({"step", "payoff"}, {"agents", "applied"}),
    "skip": ({"step"}, {"agents", "applied"}),
    "best": (set(), {"agents", "signal", "available"}),
    "learned": (set(), {"agents", "signal"}),
    "freeze": (set(), {"agents"}),
    "resume": (set(), {"agents"}),
    "retune": ({"values"}, set()),
    "status": (set(), set()),
}
Message = dict[str, Any]


def serve(
    served: Agent | Fleet,
    path: FilePath,
    requests: IO[bytes],
    replies: IO[str],
    plugins: Mapping[str, Any] | None = None,
) -> None:
    """Answer each line with one line, until ``requests`` ends. The caller is the sole writer of ``path``."""
    server = _Server(served, path, plugins)
    longest = LONGEST_LINE + _LINE_PER_AGENT * (len(server.fleet) - 1)
    for line in _lines(requests, longest):
        try:
            reply = {"ok": True, **server.answer(_parse(line, longest, server.alone))}
        except TrembleError as error:
            reply = {"ok": False, "error": str(error), "step": served.step}
        print(json.dumps(reply, default=lambda array: array.tolist()), file=replies, flush=True)


def _lines(requests: IO[bytes], longest: int) -> Iterator[bytes]:
    while line := requests.readline(longest + 1):
        if line.strip() or len(line) > longest:
            yield line
        # A line that is too long has had its refusal by now, however long the rest of it takes.
        rest = line
        while len(rest) > longest and not rest.endswith(b"\n"):
            rest = requests.readline(longest + 1)


def _parse(line: bytes, longest: int, alone: bool) -> Message:
    if len(line) > longest:
        raise TrembleError(f"A line may have at most {longest:,} bytes.")
    try:
        request = json.loads(line)
    except (ValueError, RecursionError) as error:
        raise TrembleError(f"This line is not JSON: {error}.") from None
    if not isinstance(request, dict) or not isinstance(request.get("op"), str):
        raise TrembleError('Send an object such as {"op": "ask"}.')
    op = request["op"]
    require_known("op", [op], _KEYS)
    needed, optional = {"op", *_KEYS[op][0]}, _KEYS[op][1] - ({"agents"} if alone else set())
    # What else a rule must be told, its agent checks.
    others = request.keys() & ({"agents", "payoffs"} if op == "tell" else request.keys()) - needed - optional
    if others or not request.keys() >= needed:
        also = f", and may have {', '.join(sorted(optional))}" if optional else ""
        raise TrembleError(f"{op} takes the keys {', '.join(sorted(needed))}{also}.")
    return request


class _Server:
    """Requests are put to a fleet. For a lone agent, each value is wrapped in a list and unwrapped again."""

    def __init__(self, served: Agent | Fleet, path: FilePath, plugins: Mapping[str, Any] | None) -> None:
        self.served, self.path, self.plugins = served, path, plugins
        self.alone, self.fleet = (True, served._fleet) if isinstance(served, Agent) else (False, served)

    def answer(self, request: Message) -> Message:
        op, served = request.pop("op"), self.served
        if op == "status":
            return {
                "step": served.step,
                "clipped": served.clipped,
                "frozen": served.frozen,
                **served.settings,
            }
        if self.alone and op == "tell":
            inputs.checked_payoff(request["payoff"])
        if self.alone and op != "retune":
            request = {key: [value] for key, value in request.items()}
        # If the write fails, what is in memory must not be ahead of what is on disk.
        with self.fleet._or_as_it_was():
            reply, changed = self._apply(op, request)
            if changed:
                served._write(self.path)
        return {key: value[0] if self.alone and key != "repeated" else value for key, value in reply.items()}

    def _apply(self, op: str, request: Message) -> tuple[Message, bool]:
        """The reply, and whether there is anything to write."""
        fleet, agents = self.fleet, request.pop("agents", None)
        chosen = fleet._select(agents)[0]
        reply: Message = {"step": fleet.step[chosen]}
        if op in ("tell", "skip"):
            reply["step"] = inputs.steps(request["step"], len(chosen))
            repeated = self._measure(op, agents, chosen, request)
            return reply | {"repeated": repeated}, not repeated
        if op == "ask":
            is_new = not fleet._each("_pending", np.bool_)[chosen].all()
            index = fleet.ask_index(agents, **request)
            return reply | {"action": fleet._named(index, agents), "index": index}, is_new
        if op == "best":
            return reply | {"action": fleet.best(agents, **request)}, False
        if op == "learned":
            return reply | {"learned": state_file.spelled(fleet.learned(agents, **request))}, False
        if op != "retune":
            (fleet.freeze if op == "freeze" else fleet.resume)(agents)
        elif isinstance(request["values"], dict):
            fleet.retune(self.plugins, **request["values"])
        else:
            raise TrembleError('values must be an object, such as {"exploration": 0.01}.')
        return reply, True

    def _measure(self, op: str, agents: Any, chosen: Any, request: Message) -> bool:
        """Returns True if these very measurements were the last ones, and so changes nothing."""
        fleet, given = self.fleet, request.pop("payoff", None)
        payoffs = inputs.payoffs(given, len(chosen)) if op == "tell" else np.full(len(chosen), np.nan)
        same = (inputs.steps(request["step"], len(chosen)) == fleet.step[chosen] - 1).all()
        if same and np.array_equal(payoffs, fleet.last_payoff[chosen], equal_nan=True):
            applied = request.get("applied")
            played = -1 if applied is None else inputs.actions(fleet._settings, applied, chosen)
            if np.all((played == -1) | (played == fleet._each("_played", np.int64)[chosen])):
                return True
        fleet._check_steps(request["step"], chosen)
        if op == "tell":
            fleet.tell(given, agents, **request)
        else:
            fleet.skip(agents, **request)
        return False
