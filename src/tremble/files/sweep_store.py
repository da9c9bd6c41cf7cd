"""A folder with a record of a sweep, and one results file for each finished cell."""

import json
import math
from pathlib import Path
from typing import Any

from tremble.disk import FilePath, read_text, reading, write_text
from tremble.errors import TrembleError, unknown_format

FORMAT_VERSION = 1
MOST_CELLS = 100_000


class Store:
    def __init__(self, folder: FilePath) -> None:
        self.folder = Path(folder)
        self._record = self.folder / "sweep.json"
        #: What the stored sweep was made with, or None if there is none yet.
        self.settings: dict[str, Any] | None = None
        #: Each swept name, with a label for each of its values.
        self.labels: dict[str, list[Any]] = {}
        with reading(self._record):
            if self._record.exists():
                self._read(read_text(self._record))

    def _read(self, text: str) -> None:
        damaged = TrembleError(
            "This record of a sweep is damaged. The cells beside it are left as they are. Restore a copy, or "
            "use another folder."
        )
        try:
            document = json.loads(text)
            version = document.get("format_version")
        except (ValueError, AttributeError, RecursionError):
            raise damaged from None
        if version != FORMAT_VERSION:
            raise unknown_format(version, FORMAT_VERSION)
        try:
            self.settings = settings = dict(document["settings"])
            self.labels = {name: list(settings["over"][name]) for name in settings["order"]}
        except (ValueError, KeyError, TypeError):
            raise damaged from None
        if "seed" not in settings or not 0 < self.cells <= MOST_CELLS:
            raise damaged

    @property
    def cells(self) -> int:
        return math.prod(map(len, self.labels.values()))

    def path(self, cell: int) -> Path:
        return self.folder / f"cell-{cell:06}.nc"

    def begin(self, settings: dict[str, Any]) -> None:
        """Start a sweep in a folder that has none."""
        if any(self.folder.glob("cell-*.nc")):
            raise TrembleError(
                f"{self.folder} holds cells, but no sweep.json to say how they were made. Use another folder."
            )
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise TrembleError(f"Cannot make the folder {self.folder}: {error.strerror}.") from None
        write_text(
            self._record, json.dumps({"format_version": FORMAT_VERSION, "settings": settings}, indent=1)
        )
