"""Saying that a long job is still at work, and how far it has got."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

#: Seconds before the first line, and the most between two.
_FIRST_WAIT, _LONGEST_WAIT = 3.0, 20.0


@contextmanager
def reporting(status: Callable[[], str]) -> Iterator[None]:
    """Log ``status()`` now and then, from a thread, so that one long call into a library is no silence."""
    ended = threading.Event()
    began = time.monotonic()

    def report() -> None:
        wait = _FIRST_WAIT
        while not ended.wait(wait):
            # Python shows no lower level unless logging has been set up.
            logging.getLogger("tremble.progress").warning("%s (%.0f s)", status(), time.monotonic() - began)
            wait = min(2 * wait, _LONGEST_WAIT)

    reporter = threading.Thread(target=report, daemon=True)
    reporter.start()
    try:
        yield
    finally:
        ended.set()
        reporter.join()
