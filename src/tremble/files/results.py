"""Results as NetCDF files."""

import os
import sys
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import xarray as xr

from tremble.disk import FilePath, reading, replacing
from tremble.engine.dataset import ATTRIBUTES, FORMAT_VERSION
from tremble.engine.joining import join
from tremble.errors import TrembleError, unknown_format
from tremble.files.sweep_store import Store
from tremble.limits import require_memory

#: What xarray's NetCDF readers raise between them.
_DAMAGE = OSError, ValueError, LookupError, RuntimeError, TypeError, AttributeError


def _on_this_machine() -> AbstractContextManager[object]:
    """With a Dask client open, xarray would ask the cluster to lock a file that is only in memory."""
    if "distributed" not in sys.modules:
        return nullcontext()
    return sys.modules["dask"].config.set(scheduler="synchronous")  # type: ignore[no-any-return]


def save_results(results: xr.Dataset, path: FilePath) -> None:
    """Write a NetCDF file that plain xarray opens. An existing file is replaced only by a whole one."""
    results = results.copy()
    for variable in results.variables.values():
        if variable.dtype.kind in "iuf" and variable.ndim and variable.size:
            # Without a checksum, HDF5 reads damaged bytes as other numbers.
            variable.encoding.update(fletcher32=True, contiguous=False)
    try:
        # Python writes the bytes: HDF5 can crash the process when it meets a full disk itself.
        with _on_this_machine():
            content = results.to_netcdf(engine="h5netcdf")
    except (ValueError, TypeError) as error:
        raise TrembleError(f"Cannot write {path} as NetCDF: {error}") from error
    with replacing(path) as partial:
        partial.write_bytes(content)


def open_results(path: FilePath) -> xr.Dataset:
    """A results file, checked but not yet read. Close it after use."""
    with reading(path):
        with open(path, "rb") as file:
            # xarray saves again as NetCDF-3 where it has only SciPy.
            classic = file.read(3) == b"CDF"
        options: dict[str, Any] = (
            {"engine": "scipy"} if classic else {"engine": "h5netcdf", "phony_dims": "access"}
        )
        try:
            results = xr.open_dataset(path, **options)
        except _DAMAGE:
            raise _damaged() from None
        try:
            _check(results.attrs)
        except TrembleError:
            results.close()
            raise
        return results


def _damaged() -> TrembleError:
    return TrembleError("This is not a whole NetCDF file: it is cut short, damaged or of another kind.")


def _check(attrs: Mapping[Any, Any]) -> None:
    if "tremble_version" not in attrs:
        raise TrembleError(
            "This NetCDF file does not hold Tremble results, or they have lost their attributes."
        )
    if str(attrs.get("format_version")) != str(FORMAT_VERSION):
        raise unknown_format(attrs.get("format_version"), FORMAT_VERSION)
    if missing := [name for name in ATTRIBUTES if name not in attrs]:
        raise TrembleError(f"These results were saved again without the attributes {', '.join(missing)}.")


def load_results(path: FilePath) -> xr.Dataset:
    """Results saved by `save_results` or ``--out``, or the cells so far in the folder of a sweep's store."""
    if not os.path.isdir(path):
        return _load_file(path)
    store = Store(path)
    if store.settings is None:
        raise TrembleError(
            f"{path} is a folder, and has no sweep.json. Name a results file or a sweep's store."
        )
    files = map(store.path, range(store.cells))
    outcomes = [_load_file(file) if file.exists() else f"The store has no {file.name}." for file in files]
    return join(outcomes, store.labels)


def _load_file(path: FilePath) -> xr.Dataset:
    with open_results(path) as results, reading(path):
        require_memory(results.nbytes, "Loading it", "Read part of it with xarray.open_dataset.")
        try:
            return results.load()
        except _DAMAGE:
            raise _damaged() from None
