"""The paper's three tasks. Their networks get `train`'s defaults, but for what stands here."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from conceptleak import InputError, datasets
from conceptleak.data.types import Json
from conceptleak.datasets import Dataset
from conceptleak.experiments.context import Context
from conceptleak.experiments.networks import Run, train_network

BACKBONE = "timm/resnet18.a1_in1k"
_N_SPECIES = 200
_DIGITS_JOINT = {"head": "entropy", "from_scratch": True, "batch_size": 206, "epochs": 60}
# The authors' released configuration for the encoder of Table 2's MCBM-Joint.
_AUTHORS_JOINT = {"head": "mlp", "head_hidden": [100] * 3, "anneal": False, "weight_decay": 0.0}


@dataclass(frozen=True)
class Task:
    """A data set, and how its encoders and trees are fitted.

    Attributes:
        is_papers: Whether this is the paper's own task, so that the figures can be compared.
        network: The encoder, for the reader of the results.
        settings: Keywords of `conceptleak.train`.
        joint_settings: Those that joint training adds or changes.
        authors_joint: What Table 2's MCBM-Joint changes again, with the authors' CHAID.
    """

    title: str
    dataset: Dataset
    leaf_size: int
    algorithm: str
    is_papers: bool
    network: str
    settings: Json
    joint_settings: Json = field(default_factory=dict)
    authors_joint: Json = field(default_factory=dict)

    @property
    def about(self) -> str:
        def spelt(settings: Json) -> str:
            return ", ".join(f"`{name} = {value}`" for name, value in settings.items())

        changes = f" but for {spelt(self.settings)}" if self.settings else ""
        joint = f"; in joint mode, {spelt(self.joint_settings)}" if self.joint_settings else ""
        return f"{self.network}, with the defaults of `conceptleak train`{changes}{joint}."

    @property
    def note(self) -> str:
        dataset = self.dataset
        sizes = " / ".join(f"{len(split):,}" for split in dataset.splits.values())
        sentences = [
            f"**{self.title}:** {sizes} training, validation and test rows, "
            f"{len(dataset.classes)} classes.",
            self.about,
            *(notice.message for notice in dataset.notices),
        ]
        if not self.is_papers:
            sentences.append("This is not the paper's set-up, so its figures are not quoted.")
        return " ".join(sentences)

    def train(self, context: Context, weight: float | None = None, **more: Any) -> list[Run]:
        """For each seed, the sequential run, or the joint one at λ = `weight`."""
        joint = {"mode": "joint", "concept_weight": weight} | self.joint_settings
        settings = self.settings | ({} if weight is None else joint) | more
        # A seed's runs share a folder, so one that starts as another did reuses its checkpoints.
        name = self.dataset.name
        cases = [{"seed": seed, "out": context.runs / f"{name}-{seed}"} for seed in context.seeds()]
        return context.map(train_network, cases, dataset=self.dataset, settings=settings)


def load_task(context: Context, name: str, **options: Any) -> Task:
    """`options` are the data set's own."""
    if name == "morpho-mnist":
        return _digits(context, options)
    return _birds(context, options) if name == "cub" else _icu(context, name)


def _digits(context: Context, options: Json) -> Task:
    max_rows = context.size(None, quick=1200)
    return Task(
        title="Morpho-MNIST",
        dataset=datasets.load("morpho-mnist", context.data, max_rows=max_rows, **options),
        leaf_size=context.size(150, quick=20),
        algorithm="chaid",
        is_papers=not context.quick,
        network="A LeNet",
        settings=context.size({}, quick={"epochs": 8}),
        joint_settings=_DIGITS_JOINT | context.size({}, quick={"epochs": 8}),
        authors_joint=_AUTHORS_JOINT | context.size({"epochs": 100, "patience": 100}, quick={}),
    )


def _birds(context: Context, options: Json) -> Task:
    small = context.size({}, quick={"classes": 12, "max_rows": 60})
    dataset = datasets.load("cub", context.data, **{"concepts": 45, **small, **options})
    settings: Json = context.size({}, quick={"epochs": 20})
    if context.fine_tune:
        settings = {"fine_tune": True, "epochs": context.size(100, quick=1)}
    state = "fine-tuned" if context.fine_tune else "frozen"
    return Task(
        title=f"CUB ({len(dataset.classes)} species, {state} backbone)",
        dataset=dataset,
        leaf_size=1,
        algorithm="cart",
        is_papers=context.fine_tune and len(dataset.classes) == _N_SPECIES,
        network=f"One hidden layer on a {state} ResNet-18",
        settings={"backbone": BACKBONE} | settings,
    )


def _icu(context: Context, name: str) -> Task:
    dataset = datasets.load(name, context.data, max_rows=context.size(None, quick=800))
    if any(len(set(split.labels)) < 2 for split in dataset.splits.values()):
        raise InputError(
            f"This {name} cohort is too small: a split lacks deaths or survivors. The open demo "
            "can only test the loader.\nName the full data with --data, or use physionet-2012."
        )
    is_mimic = name == "mimic-iv"
    is_small = any(notice.code == "small_cohort" for notice in dataset.notices)
    return Task(
        title="MIMIC-IV" if is_mimic else "PhysioNet 2012",
        dataset=dataset,
        leaf_size=30,
        algorithm="chaid",
        is_papers=is_mimic and not is_small and not context.quick,
        network="An MLP on the worst values that SOFA reads",
        settings={"epochs": context.size(50, quick=8)},
    )
