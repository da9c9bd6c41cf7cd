"""What the user can say about tables, and the refusal that asks for it."""

import json
import re
import shlex
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal, TypeVar

from tremble.errors import TrembleError, whole_number
from tremble.files import schema

_MOST_TRIED = 10
T = TypeVar("T")
Label = str | int
Keys = dict[str, Any]


class Settings(schema.Section):
    """The keywords, ``--game-set`` keys and scenario keys of loads and prices."""

    loads: Any = None
    prices: Any = None
    day: Any = None
    loads_day: Any = None
    timezone: str | None = None
    date_order: Literal["dmy", "mdy"] | None = None
    decimal: Literal[".", ","] | None = None
    price_column: Label | None = None
    load_columns: list[Label] | Label | None = None
    skip: list[Label] | Label | None = None
    running_totals: bool | None = None
    sessions: list[Label] | None = None
    loads_sheet: Label | None = None
    prices_sheet: Label | None = None
    loads_time: Label | None = None
    prices_time: Label | None = None
    loads_rows: dict[str, Any] | None = None
    prices_rows: dict[str, Any] | None = None
    loads_stamps: Literal["start", "end"] | None = None
    prices_stamps: Literal["start", "end"] | None = None
    loads_timezone: str | None = None
    prices_timezone: str | None = None
    shift_minutes: schema.Number = 60
    steepness: schema.Number = 1.0

    def shift(self) -> int:
        return whole_number("shift_minutes", self.shift_minutes, 1, 1440)

    def skipped(self) -> list[str]:
        return labels_in([] if self.skip is None else self.skip)


def labels_in(setting: Sequence[Label] | Label) -> list[str]:
    return [str(each) for each in ([setting] if isinstance(setting, str | int) else setting)]


class Question(TrembleError):
    """A table has several readings. ``choices`` gives a setting's candidates, and ``more`` whole sets."""

    def __init__(self, problem: str, *more: Keys, **choices: Iterable[Any]) -> None:
        super().__init__(problem)
        self.candidates = [{key: value} for key, values in choices.items() for value in values] + list(more)


def answered(read: Callable[[Keys], T], keys: Keys) -> T:
    """``read(keys)``, or a refusal with those candidates that were tried and lead somewhere."""
    try:
        return read(keys)
    except Question as error:
        question = error
    tried, untried = question.candidates[:_MOST_TRIED], len(question.candidates) - _MOST_TRIED
    failures = [_failure(read, keys, candidate) for candidate in tried]
    lines = [_spelled(each) for each, failure in zip(tried, failures, strict=True) if not failure]
    if lines:
        more = [f"and up to {untried:,} more like these"] if untried > 0 else []
        raise TrembleError("\n  ".join([f"{question} Say which, in Python or in a command:", *lines, *more]))
    if failures:
        raise TrembleError(
            f"{question} {_spelled(tried[0])} was tried, and met another fault.\n{failures[0]}"
        )
    raise TrembleError(str(question))


def _failure(read: Callable[[Keys], object], keys: Keys, candidate: Keys) -> str | None:
    """Why a candidate leads nowhere. A further question is followed, unless it has many answers."""
    try:
        read(keys | candidate)
    except Question as error:
        keys, failure = keys | candidate, str(error)
        further = [each for each in error.candidates if keys | each != keys]
        if len(further) > 3 or any(not _failure(read, keys, each) for each in further):
            return None
        return failure
    except TrembleError as error:
        return str(error)
    return None


def _spelled(candidate: Keys) -> str:
    keywords = ", ".join(f"{key}={value!r}" for key, value in candidate.items())
    flags = (f"--game-set {shlex.quote(f'{key}={_toml(value)}')}" for key, value in candidate.items())
    return f"{keywords} or {' '.join(flags)}"


def _toml(value: Any, inner: bool = False) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_toml(key, True)} = {_toml(v, True)}" for key, v in value.items()) + "}"
    plain = re.fullmatch(r"(?!(true|false|inf|nan)$)[a-zA-Z][\w/-]*|\d{4}-\d\d-\d\d", str(value))
    if isinstance(value, str) and plain and not inner:
        return value
    return json.dumps(value, ensure_ascii=not str(value).isprintable())
