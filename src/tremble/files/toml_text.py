"""Reading TOML without making different decimals equal."""

import tomllib
from decimal import Decimal
from typing import Any

from tremble.errors import require_distinct


def parse_toml(text: str) -> dict[str, Any]:
    """TOML as plain data. Decimals in one list that differ must not become equal."""
    parsed: dict[str, Any] = _with_floats("", tomllib.loads(text, parse_float=Decimal))
    return parsed


def _with_floats(key: str, value: Any, numbers: list[Any] | None = None) -> Any:
    """``value`` with floats for its decimals. ``numbers`` gathers those of the list that it is in."""
    if isinstance(value, dict):
        return {name: _with_floats(name, item) for name, item in value.items()}
    if isinstance(value, list):
        gathered = [] if numbers is None else numbers
        items = [_with_floats(key, item, gathered) for item in value]
        # Integers alone stay exact, for whatever takes them to judge.
        if numbers is None and Decimal in map(type, gathered):
            require_distinct(key, gathered)
        return items
    if numbers is not None and type(value) in (int, Decimal):
        numbers.append(value)
    return float(value) if isinstance(value, Decimal) else value
