"""What decides a result, so that work is resumed only under the same settings."""

import functools
import hashlib
import inspect
import json
from collections.abc import Iterator, Mapping
from typing import Any

from tremble.engine.dataset import scenario_of
from tremble.engine.plan import Plan
from tremble.errors import TrembleError
from tremble.games import BlackBox, Congestion
from tremble.native.linking import fingerprint
from tremble.rules.contract import PHASES
from tremble.rules.registry import built_in
from tremble.version import __version__


def identity_of(plan: Plan) -> dict[str, Any]:
    """The plan's scenario, with a digest of each function that a user wrote."""
    identity: dict[str, Any] = json.loads(scenario_of(plan))
    identity["run"]["runs"] = plan.runs
    code: dict[str, str] = {}
    for name, function in dict.fromkeys(_compiled_code(plan)):
        # Functions may share a name, as lambdas do.
        code[name] = _digest(code.get(name, "") + repr(fingerprint(function)))
    if isinstance(plan.game, BlackBox):
        code["black box"] = _digest(_source(plan.game.function))
    return identity | {"code": code}


def digest_of(plan: Plan) -> str:
    """A short stand-in for `identity_of`."""
    return _digest(json.dumps(identity_of(plan), sort_keys=True))


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:12]


def _compiled_code(plan: Plan) -> Iterator[tuple[str, Any]]:
    holders: list[object] = [
        shape
        for group in plan.groups
        for value in (*group.values.values(), group.noise_size)
        for shape in value.terms
    ]
    if isinstance(plan.game, Congestion):
        holders += plan.game.prices
    if not isinstance(plan.game, BlackBox):
        holders.append(plan.game)
    for holder in holders:
        if function := getattr(holder, "function", None):
            yield getattr(function, "__name__", "function"), function
    for group in plan.groups:
        if built_in().get(group.rule.name) is not type(group.rule):
            yield from ((f"{group.rule.name}.{phase}", group.rule.function(phase)) for phase in PHASES)


def _source(function: Any) -> str:
    """A black box's own text. What it reads is left out, since that may change as it runs."""
    if isinstance(function, functools.partial):
        return _source(function.func)
    try:
        return inspect.getsource(function if inspect.isroutine(function) else type(function))
    except (OSError, TypeError):
        return ""


def require_same_version(saved: object, what: object) -> None:
    """Refuse to add to the work of another version, which may take another path from the same seed."""
    if saved != __version__:
        raise TrembleError(
            f"Cannot resume {what}: Tremble {saved} began it, and this is {__version__}. Resume it with that "
            "version, or use another path."
        )


def require_same(saved: Any, asked: Any, what: object, name: str = "") -> None:
    """Refuse to resume ``what`` if anything differs, naming the first difference."""
    if isinstance(saved, Mapping) and isinstance(asked, Mapping):
        for key in dict.fromkeys([*saved, *asked]):
            require_same(saved.get(key), asked.get(key), what, f"{name}.{key}".lstrip("."))
    elif saved != asked:
        raise TrembleError(
            f"Cannot resume {what}: it was made with {name} = {str(saved)[:100]}, but now that is "
            f"{str(asked)[:100]}. Use the same settings, or another path."
        )
