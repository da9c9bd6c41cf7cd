"""Functions made from text, for the few that must name a rule's fields. Numba cannot loop over names."""

from collections.abc import Callable, Iterable
from typing import Any


def generated(header: str, lines: Iterable[str], **scope: Any) -> Callable[..., Any]:
    """The function with this header, such as ``copy(target, source)``, whose lines may use ``scope``."""
    scope["__name__"] = __name__
    exec("\n    ".join([f"def {header}:", "pass", *lines]), scope)
    return scope[header.partition("(")[0]]  # type: ignore[no-any-return]
