"""Why some Morpho-MNIST figures differ from the tree paper's: one change at a time.

    python benchmarks/tree_paper_gaps.py DATA [soft-tree|leaf-size|entropy-net ...]

It reuses the encoders that `conceptleak reproduce baselines` cached, and scores on the
validation rows. "The authors'" marks what their released code does, as we read it.
"""

import argparse
from collections import defaultdict
from pathlib import Path

import numpy as np
from sklearn.metrics import f1_score
from sklearn.tree import DecisionTreeClassifier

from conceptleak import nn
from conceptleak.data.scales import to_probabilities
from conceptleak.experiments.context import Context
from conceptleak.experiments.tree_paper.models import fit_mixed
from conceptleak.experiments.tree_paper.tasks import load_task
from conceptleak.nn.formulas import fires


class AuthorsTree:
    """Gini splits, which stop where the best one would leave too few rows on a side."""

    def __init__(self, values, labels, leaf_size):
        stump = DecisionTreeClassifier(max_depth=1, random_state=0).fit(values, labels)
        self.majority = stump.classes_[stump.tree_.value[0].argmax()]
        self.column, self.threshold = stump.tree_.feature[0], stump.tree_.threshold[0]
        self.children = []
        if stump.tree_.node_count > 1 and stump.tree_.n_node_samples.min() >= leaf_size:
            self.children = [
                AuthorsTree(values[side], labels[side], leaf_size) for side in self.sides(values)
            ]

    def sides(self, values):
        low = values[:, self.column] <= self.threshold
        return low, ~low

    def seems_idle(self):
        """Whether the splits down the left edge keep the majority; the rest is not looked at."""
        if not self.children:
            return True
        left, right = self.children
        return left.majority == right.majority and left.seems_idle()

    def predict(self, values, *, pruned):
        predicted = np.full(len(values), self.majority)
        if self.children and not (pruned and self.seems_idle() and self.children[1].seems_idle()):
            for child, side in zip(self.children, self.sides(values), strict=True):
                predicted[side] = child.predict(values[side], pruned=pruned)
        return predicted


def probabilities(data):
    return to_probabilities(data.scores, data.scale, data.schema)


def soft_tree(context, task):
    for scores in task.train(context):
        train, fresh = scores["train"], scores["validation"]
        known = probabilities(train), train.labels
        for criterion in ("entropy", "gini"):
            tree = DecisionTreeClassifier(
                criterion=criterion, min_samples_leaf=task.leaf_size, random_state=0
            )
            yield criterion, 100 * tree.fit(*known).score(probabilities(fresh), fresh.labels)
        theirs = AuthorsTree(*known, task.leaf_size)
        for name, pruned in (("gini, the authors' stop", False), ("and their pruning", True)):
            yield (
                name,
                100 * np.mean(theirs.predict(probabilities(fresh), pruned=pruned) == fresh.labels),
            )


def deciding_nodes(model):
    """The nodes left once each branch that predicts a single class is made a leaf."""
    tree = model.describe()["nodes"]
    classes_below = defaultdict(set)
    for node in reversed(tree):
        if node["kind"] == "leaf":
            classes_below[node["id"]].add(node["prediction"])
        classes_below[node["parent"]] |= classes_below[node["id"]]
    return sum(len(classes_below[node["parent"]]) > 1 for node in tree)


def leaf_size(context, task):
    for scores, joint_scores in zip(task.train(context), task.train(context, 1.0), strict=True):
        for size in (150, 20, 5):
            model = fit_mixed(scores, size, task.algorithm)
            yield f"{size}, nodes", model.n_nodes_
            yield f"{size}, deciding nodes", deciding_nodes(model)
            scored = fit_mixed(joint_scores, size, task.algorithm).evaluate(
                joint_scores["validation"]
            )
            yield f"{size}, MCBM-Joint at λ = 1", 100 * scored.mixed.accuracy


def entropy_net(context, task):
    for seed, scores in enumerate(task.train(context)):
        fresh = scores["validation"]
        head = nn.fit_head("entropy", scores["train"], fresh, seed=seed)
        fired = np.array([fires(formula, head.inputs(fresh)) for formula in head.formulas])
        is_class = head.classes[:, None] == fresh.labels
        yield "two-sided F1", 100 * head.evaluate(fresh).explanation_f1
        yield "the authors' F1", 100 * f1_score(is_class.ravel(), fired.ravel())


STUDIES = {
    "soft-tree": soft_tree,
    "leaf-size": leaf_size,
    "entropy-net": entropy_net,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("studies", nargs="*", default=list(STUDIES))
    arguments = parser.parse_args()
    context = Context(arguments.data)
    task = load_task(context, "morpho-mnist")
    for study in arguments.studies:
        found = defaultdict(list)
        for name, value in STUDIES[study](context, task):
            found[name].append(value)
        for name, values in found.items():
            spread = f" ± {np.std(values, ddof=1):.1f}" if len(values) > 1 else ""
            print(f"{study}: {name}: {np.mean(values):.1f}{spread}", flush=True)


if __name__ == "__main__":
    main()
