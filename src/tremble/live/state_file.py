"""An agent's state as versioned JSON, with a checksum."""

import hashlib
import json
import math
from typing import Any

from tremble.disk import FilePath, read_text, write_text
from tremble.errors import TrembleError, unknown_format
from tremble.version import __version__

FORMAT, FORMAT_VERSION = "tremble-agent", 1


def _checksum(document: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(document, sort_keys=True, allow_nan=False).encode()).hexdigest()


def _spelled(value: Any) -> Any:
    """JSON has no infinity, so it is written as text."""
    if isinstance(value, list):
        return [_spelled(item) for item in value]
    return value if math.isfinite(value) else str(value)


def write(path: FilePath, contents: dict[str, Any]) -> None:
    document = {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "tremble_version": __version__,
        **contents,
    }
    document["state"] = {name: _spelled(value) for name, value in contents["state"].items()}
    try:
        # The checksum is of the document as it will be read back.
        document = json.loads(json.dumps(document, allow_nan=False))
    except (TypeError, ValueError) as error:
        raise TrembleError(
            f"To be saved, actions must be text, finite numbers or lists of them: {error}."
        ) from None
    write_text(path, json.dumps(document | {"checksum": _checksum(document)}, indent=1) + "\n")


def read(path: FilePath) -> dict[str, Any]:
    damaged = "The file is left as it is. Restore a copy, or move it away to start afresh."
    try:
        document = json.loads(read_text(path))
        if not isinstance(document, dict) or document.get("format") != FORMAT:
            raise TrembleError(f"This is not an agent's state. {damaged}")
        if document.get("format_version") != FORMAT_VERSION:
            raise unknown_format(document.get("format_version"), FORMAT_VERSION)
        if document.pop("checksum", None) != _checksum(document):
            raise TrembleError(
                f"This agent's state is damaged or was edited: its checksum is wrong. {damaged}"
            )
    except TrembleError:
        raise
    except (ValueError, RecursionError) as error:
        raise TrembleError(f"This agent's state is damaged: {error}. {damaged}") from None
    return document
