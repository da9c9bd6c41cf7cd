"""What every command is run through, so that none can destroy its own input."""

from pathlib import Path
from typing import Any

from typer.core import TyperCommand, TyperOption

from tremble.disk.guard import guarding


class GuardedCommand(TyperCommand):
    """Each option of type ``Path`` is an output. An option that names an input has type ``str``."""

    def invoke(self, ctx: Any) -> Any:
        outputs = {
            option.opts[0]: ctx.params[option.name]
            for option in self.params
            if isinstance(option, TyperOption) and isinstance(ctx.params[option.name], Path)
        }
        with guarding(outputs):
            return super().invoke(ctx)
