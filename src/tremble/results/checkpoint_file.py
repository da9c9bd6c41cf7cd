"""A checkpoint's file: a zip of NumPy arrays, which describes the results in it with no help from an engine.

The array ``header`` is JSON. Its ``results`` gives the dimensions and attributes of the arrays whose names
begin with `RESULTS`. All other arrays are the engine's own.
"""

import json
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from tremble.disk import FilePath, reading, replacing
from tremble.errors import TrembleError, unknown_format
from tremble.limits import require_memory
from tremble.results.changes import REVISION
from tremble.version import __version__

FORMAT_VERSION = 1
RESULTS = "results/"
#: What the zip, NumPy and JSON readers raise between them, and what a header of another shape leads to.
_DAMAGE = zipfile.BadZipFile, zlib.error, ValueError, LookupError, TypeError, EOFError, RuntimeError

Header = dict[str, Any]
Stored = Mapping[str, NDArray[Any]]


def damaged() -> TrembleError:
    return TrembleError("This is not a whole checkpoint. It is left as it is: move it away to start afresh.")


def write(
    path: FilePath, identity: Mapping[str, Any], scatters: bool, results: xr.Dataset, state: Stored
) -> None:
    header = {
        "format_version": FORMAT_VERSION,
        "tremble_version": __version__,
        "paths_revision": REVISION,
        "step": results.attrs["steps"],
        "identity": identity,
        "scatters": scatters,
        "results": results.to_dict(data=False),
    }
    arrays: dict[str, Any] = {f"{RESULTS}{name}": each.values for name, each in results.variables.items()}
    with replacing(path) as partial, partial.open("wb") as file:
        np.savez(file, allow_pickle=False, header=json.dumps(header), **state, **arrays)


@contextmanager
def opened(path: FilePath) -> Iterator[tuple[Header, Stored]]:
    """The header and the arrays. Whatever the block then misses in them counts as damage."""
    with reading(path), open(path, "rb") as file:
        try:
            with np.lib.npyio.NpzFile(file) as stored:
                # NumPy would act on an array's shape before it reaches the checksum.
                if stored.zip is None or stored.zip.testzip():
                    raise damaged()
                size = sum(member.file_size for member in stored.zip.infolist())
                require_memory(size, "Reading it", "Use a machine with more.")
                header = dict(json.loads(str(stored["header"])))
                if header.get("format_version") != FORMAT_VERSION:
                    raise unknown_format(header.get("format_version"), FORMAT_VERSION)
                yield header, stored
        except TrembleError:
            raise
        except _DAMAGE as error:
            raise damaged() from error


def results_in(header: Header, stored: Stored) -> xr.Dataset:
    """The results so far, as the header describes them."""
    described = header["results"]
    for name, variable in (described["data_vars"] | described["coords"]).items():
        variable["data"] = stored[RESULTS + name]
    return xr.Dataset.from_dict(described)
