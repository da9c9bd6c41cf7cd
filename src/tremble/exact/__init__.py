"""Answers without sampling: stationary laws, stability, convergence and the structure of games."""

import lazy_loader

# Imported on first use, so that describing a game loads neither Numba nor xarray.
# The names are in __init__.pyi.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
