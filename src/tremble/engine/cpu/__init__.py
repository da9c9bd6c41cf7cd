"""The CPU engine."""

from tremble.engine.cpu.threads import Progress, run

__all__ = ["Progress", "run"]
