"""An agent over JSON lines.

A measurement is acknowledged only once it is on disk, and names its step, so one that is sent again after a
crash is recognised. Asking needs no write: from the saved state, the agent draws the same action again.
"""

import copy
import json
from collections.abc import Iterator
from typing import IO, Any

from tremble.disk import FilePath
from tremble.errors import TrembleError, require_known, whole_number
from tremble.live.agent import Agent, checked_payoff, write_state

LONGEST_LINE = 65_536
_KEYS = {"ask": {"op"}, "status": {"op"}, "tell": {"op", "step", "payoff"}, "skip": {"op", "step"}}


def serve(agent: Agent, path: FilePath, requests: IO[bytes], replies: IO[str]) -> None:
    """Answer each line with one line, until ``requests`` ends. The caller is the sole writer of ``path``."""
    for line in _lines(requests):
        try:
            agent, reply = _answer(agent, path, _parse(line))
        except TrembleError as error:
            reply = {"ok": False, "error": str(error), "step": agent.step}
        print(json.dumps(reply), file=replies, flush=True)


def _lines(requests: IO[bytes]) -> Iterator[bytes]:
    while line := requests.readline(LONGEST_LINE + 1):
        if line.strip() or len(line) > LONGEST_LINE:
            yield line
        # A line that is too long has had its refusal by now, however long the rest of it takes.
        rest = line
        while len(rest) > LONGEST_LINE and not rest.endswith(b"\n"):
            rest = requests.readline(LONGEST_LINE + 1)


def _parse(line: bytes) -> dict[str, Any]:
    if len(line) > LONGEST_LINE:
        raise TrembleError(f"A line may have at most {LONGEST_LINE:,} bytes.")
    try:
        request = json.loads(line)
    except (ValueError, RecursionError) as error:
        raise TrembleError(f"This line is not JSON: {error}.") from None
    if not isinstance(request, dict) or not isinstance(request.get("op"), str):
        raise TrembleError('Send an object such as {"op": "ask"}.')
    op = request["op"]
    require_known("op", [op], _KEYS)
    # What else a rule must be told, its agent checks.
    if not (request.keys() >= _KEYS[op] if op == "tell" else request.keys() == _KEYS[op]):
        raise TrembleError(f"{op} takes the keys {', '.join(sorted(_KEYS[op]))}.")
    return request


def _answer(agent: Agent, path: FilePath, request: dict[str, Any]) -> tuple[Agent, dict[str, Any]]:
    if request["op"] == "ask":
        return agent, {"ok": True, "step": agent.step, "action": agent.ask(), "index": agent.ask_index()}
    if request["op"] == "status":
        return agent, {"ok": True, "step": agent.step, "clipped": agent.clipped, **agent.settings}
    step = whole_number("step", request["step"], 0)
    payoff = checked_payoff(request["payoff"]) if request["op"] == "tell" else None
    if step == agent.step - 1 and payoff == agent.last_payoff:
        return agent, {"ok": True, "step": step, "repeated": True}
    if step != agent.step:
        state = "already has another measurement" if step < agent.step else "has not begun"
        raise TrembleError(f"Step {step} {state}. The agent is at step {agent.step}.")
    # If the write fails, the agent in memory must not be ahead of the one on disk.
    after = copy.copy(agent)
    after.ask()
    if payoff is None:
        after.skip()
    else:
        after.tell(payoff, **{key: value for key, value in request.items() if key not in _KEYS["tell"]})
    write_state(after, path)
    return after, {"ok": True, "step": step, "repeated": False}
