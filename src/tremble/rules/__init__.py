"""How a player learns: the contract, schedules, and the built-in rules."""

import lazy_loader

# Imported on first use.
# The names are in __init__.pyi.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
