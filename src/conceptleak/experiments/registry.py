"""The experiments by name. Nothing is imported until one is run."""

from __future__ import annotations

from dataclasses import dataclass
from difflib import get_close_matches

from conceptleak.data.errors import InputError

TREE_PAPER = "Controlling Information Leakage in Concept Bottleneck Models with Trees"
PITFALLS_PAPER = "Promises and Pitfalls of Black-Box Concept Learning Models"

_PACKAGES = {TREE_PAPER: "tree_paper.", PITFALLS_PAPER: "pitfalls.", None: ""}
_ICU = ("physionet-2012", "mimic-iv")


@dataclass(frozen=True)
class Experiment:
    """Where an experiment comes from. Its module has `run(context, findings)`.

    Attributes:
        paper: None for an experiment of our own.
        datasets: what `--dataset` may choose from; empty where there is no choice.
    """

    name: str
    paper: str | None
    part: str
    summary: str
    datasets: tuple[str, ...] = ()

    @property
    def module(self) -> str:
        return f"conceptleak.experiments.{_PACKAGES[self.paper]}{self.name.replace('-', '_')}"


EXPERIMENTS = (
    Experiment(
        "baselines",
        TREE_PAPER,
        "Tables 1 and 2",
        "Every way to train a CBM, with tree and Entropy-Net heads.",
        ("morpho-mnist", "cub", *_ICU),
    ),
    Experiment(
        "paths",
        TREE_PAPER,
        "Figures 3, 5 and 6, Table 3",
        "Where the digits 6, 8 and 9 leak, path by path.",
    ),
    Experiment("completeness", TREE_PAPER, "Figure 4", "Leakage as the birds' concepts grow."),
    Experiment(
        "leaf-size",
        TREE_PAPER,
        "Table 5, Figures 8 to 14",
        "Accuracy, nodes and leaky rules against the leaf size.",
        ("morpho-mnist", *_ICU),
    ),
    Experiment(
        "birds", TREE_PAPER, "Figures 15 to 17", "Species that only a leaky split separates."
    ),
    Experiment(
        "parity",
        PITFALLS_PAPER,
        "section 3, Figure 1",
        "Two concepts that never occur predict a digit's parity.",
    ),
    Experiment(
        "geometry", PITFALLS_PAPER, "appendix B", "Soft scores keep the shape of the features."
    ),
    Experiment(
        "random-concepts",
        PITFALLS_PAPER,
        "appendix C, Figure 8",
        "Meaningless concepts predict the label, hard or soft.",
    ),
    Experiment(
        "entanglement",
        PITFALLS_PAPER,
        "appendix D, Tables 1 to 3, Figure 10",
        "Joint training mixes independent concepts, even with a spare unit.",
    ),
    Experiment(
        "whitening",
        PITFALLS_PAPER,
        "appendix E",
        "Whitened channels pass their checks and still hold every concept.",
    ),
    Experiment(
        "refinement",
        PITFALLS_PAPER,
        "appendix F",
        "Sub-concepts turn useless concepts into sufficient ones.",
    ),
    Experiment(
        "remedies",
        PITFALLS_PAPER,
        "section 4",
        "Leakage, purity and accuracy before and after each remedy.",
    ),
    Experiment(
        "recipes",
        None,
        "our own",
        "Which ways to train a concept model leak, and what each costs.",
        ("morpho-mnist", "cub", *_ICU),
    ),
)


def find(name: str) -> Experiment:
    by_name = {experiment.name: experiment for experiment in EXPERIMENTS}
    if name in by_name:
        return by_name[name]
    near = get_close_matches(name, by_name, n=1)
    hint = f' Did you mean "{near[0]}"?' if near else ""
    raise InputError(f'There is no experiment "{name}".{hint}\nChoose from {", ".join(by_name)}.')
