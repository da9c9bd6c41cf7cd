"""What every command is run through, so that none can destroy its own input or spoil its JSON."""

import contextlib
import sys
from contextvars import ContextVar
from pathlib import Path
from typing import Any, TextIO

from typer.core import TyperCommand, TyperOption

from tremble.disk.guard import guarding

#: Where the command's JSON goes. Whatever else is printed beside it, as by a plugin, goes to stderr.
json_stream: ContextVar[TextIO] = ContextVar("json_stream")


class GuardedCommand(TyperCommand):
    """Each option of type ``Path`` is an output. An option that names an input has type ``str``."""

    def invoke(self, ctx: Any) -> Any:
        outputs = {
            option.opts[0]: ctx.params[option.name]
            for option in self.params
            if isinstance(option, TyperOption) and isinstance(ctx.params[option.name], Path)
        }
        json_stream.set(sys.stdout)
        printed = sys.stderr if ctx.params.get("as_json") else sys.stdout
        with guarding(outputs), contextlib.redirect_stdout(printed):
            return super().invoke(ctx)
