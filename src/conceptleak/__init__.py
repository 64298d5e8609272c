"""Find, measure and control leakage in concept bottleneck models."""

from importlib.util import find_spec

import lazy_loader

# The names are those of __init__.pyi. They load on first use, so that importing the package does
# not import scikit-learn or numba.
__getattr__, _, _NAMES = lazy_loader.attach_stub(__name__, __file__)
_NEED_TORCH = ("MixedCBM", "nn", "train")


def __dir__() -> list[str]:
    # help() and editors load every name that is listed.
    hidden = () if all(map(find_spec, ("torch", "accelerate", "safetensors"))) else _NEED_TORCH
    return [name for name in _NAMES if name not in hidden]
