"""Train concept bottleneck models with PyTorch, and collect the scores of your own."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

from conceptleak.data.errors import require

for _module in ("torch", "accelerate", "safetensors"):
    require(_module, extra="torch", purpose="Training or running a network")

if TYPE_CHECKING:
    from conceptleak.nn.backbone import Backbone
    from conceptleak.nn.checkpoints import History
    from conceptleak.nn.collecting import collect_scores
    from conceptleak.nn.encoders import MLP, LeNet
    from conceptleak.nn.entropy_net import EntropyNet
    from conceptleak.nn.examples import Examples
    from conceptleak.nn.heads import Head, fit_head
    from conceptleak.nn.loop import Penalty
    from conceptleak.nn.pytorch_concepts import collect_pytorch_concepts
    from conceptleak.nn.schedule import Schedule
    from conceptleak.nn.training import train_black_box, train_encoder, train_joint

__all__ = [
    "MLP",
    "Backbone",
    "EntropyNet",
    "Examples",
    "Head",
    "History",
    "LeNet",
    "Penalty",
    "Schedule",
    "collect_pytorch_concepts",
    "collect_scores",
    "fit_head",
    "train_black_box",
    "train_encoder",
    "train_joint",
]

# Names load on first use: collecting scores should not wait for scikit-learn or transformers.
_HOMES = {
    "Examples": "examples",
    "Head": "heads",
    "Backbone": "backbone",
    "EntropyNet": "entropy_net",
    "History": "checkpoints",
    "LeNet": "encoders",
    "MLP": "encoders",
    "Penalty": "loop",
    "Schedule": "schedule",
    "collect_pytorch_concepts": "pytorch_concepts",
    "collect_scores": "collecting",
    "fit_head": "heads",
    "train_black_box": "training",
    "train_encoder": "training",
    "train_joint": "training",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return list(__all__)
