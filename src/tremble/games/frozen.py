"""Refusing a change to something that would go on playing as it was made."""

import functools
import inspect
from typing import Any, ClassVar

from tremble.compiler.libraries import is_tremble


class Frozen:
    """Once a built-in subclass is made, its attributes and its keywords cannot be set.

    A user's own subclass is left to manage itself.
    """

    #: The public attributes that may change, since play does not depend on them.
    _settable: ClassVar[tuple[str, ...]] = ()
    _made = False

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if not is_tremble(cls.__module__):
            return
        build = cls.__init__

        @functools.wraps(build)
        def build_and_freeze(self: Frozen, *arguments: Any, **keywords: Any) -> None:
            build(self, *arguments, **keywords)
            # A subclass has more to set after its base is built.
            self._made = type(self) is cls

        cls.__init__ = build_and_freeze  # type: ignore[assignment, method-assign]

    def __setattr__(self, name: str, value: object) -> None:
        if self._made and not name.startswith("_") and name not in self._settable:
            kind = type(self)
            if name in dir(self) or name in inspect.signature(kind).parameters:
                raise AttributeError(
                    f"{kind.__name__}'s {name} cannot be changed once it is made. Make a new {kind.__name__}."
                )
        super().__setattr__(name, value)
