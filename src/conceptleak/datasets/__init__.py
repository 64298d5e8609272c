"""The data sets of the papers, and worlds with known leakage."""

import lazy_loader

# The names are those of __init__.pyi. Some bring numba, SciPy or pandas, so they load on first use.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
