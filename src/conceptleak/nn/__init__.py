"""Train concept bottleneck models with PyTorch, and collect the scores of your own."""

from __future__ import annotations

from typing import TYPE_CHECKING

from conceptleak.data.errors import require
from conceptleak.data.lazy import lazy_getattr

for _module in ("torch", "accelerate", "safetensors"):
    require(_module, extra="torch", purpose="Training or running a network")

if TYPE_CHECKING:
    from conceptleak.nn.backbone import Backbone
    from conceptleak.nn.checkpoints import History
    from conceptleak.nn.collecting import collect_scores
    from conceptleak.nn.encoders import MLP, LeNet
    from conceptleak.nn.entropy_net import EntropyNet
    from conceptleak.nn.examples import Batch, Examples
    from conceptleak.nn.heads import Head, fit_head
    from conceptleak.nn.loop import Penalty
    from conceptleak.nn.pytorch_concepts import collect_pytorch_concepts
    from conceptleak.nn.remedies import LeakagePenalty, MutualInformationPenalty
    from conceptleak.nn.schedule import Schedule
    from conceptleak.nn.training import train_black_box, train_encoder, train_joint
    from conceptleak.nn.whitening import ConceptWhitening
    from conceptleak.nn.whitening_checks import check_whitening, probe_maps

__all__ = [
    "MLP",
    "Backbone",
    "Batch",
    "ConceptWhitening",
    "EntropyNet",
    "Examples",
    "Head",
    "History",
    "LeNet",
    "LeakagePenalty",
    "MutualInformationPenalty",
    "Penalty",
    "Schedule",
    "check_whitening",
    "collect_pytorch_concepts",
    "collect_scores",
    "fit_head",
    "probe_maps",
    "train_black_box",
    "train_encoder",
    "train_joint",
]

# Names load on first use: collecting scores should not wait for scikit-learn or transformers.
_HOMES = {
    "Backbone": "backbone",
    "Batch": "examples",
    "ConceptWhitening": "whitening",
    "EntropyNet": "entropy_net",
    "Examples": "examples",
    "Head": "heads",
    "History": "checkpoints",
    "LeNet": "encoders",
    "LeakagePenalty": "remedies",
    "MLP": "encoders",
    "MutualInformationPenalty": "remedies",
    "Penalty": "loop",
    "Schedule": "schedule",
    "check_whitening": "whitening_checks",
    "collect_pytorch_concepts": "pytorch_concepts",
    "collect_scores": "collecting",
    "fit_head": "heads",
    "probe_maps": "whitening_checks",
    "train_black_box": "training",
    "train_encoder": "training",
    "train_joint": "training",
}


__getattr__ = lazy_getattr(__name__, _HOMES)


def __dir__() -> list[str]:
    return list(__all__)
