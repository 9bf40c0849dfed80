"""Ulimi tells which language is being spoken. Start with `identify`, `train` and `load`."""

import lazy_loader

__version__ = "0.3.0.dev0"

# The public names are listed in __init__.pyi. Each is imported at its first use, so `ulimi --help` needs no NumPy.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
