"""Train concept bottleneck models with PyTorch, and collect the scores of your own."""

import lazy_loader

from conceptleak.data.errors import require

for _module in ("torch", "accelerate", "safetensors"):
    require(_module, extra="torch", purpose="Training or running a network")

# Names load on first use: collecting scores should not wait for scikit-learn or transformers.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
