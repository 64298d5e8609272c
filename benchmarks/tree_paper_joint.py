"""What moves MCBM-Joint towards the tree paper's Table 2: one change at a time.

    python benchmarks/tree_paper_joint.py FOLDER ...

Each FOLDER is a joint run of `conceptleak train morpho-mnist`. The first figure is of the test
rows, and the changes are scored on the validation rows. "The authors'" marks what their released
code does, as we read it.
"""

import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
from tree_paper_gaps import AuthorsTree, probabilities

import conceptleak as cl
from conceptleak.data.scales import binarize
from conceptleak.nn.metrics import concept_accuracy

LEAF_SIZE = 150
CHANGES = {
    "the authors' CHAID": {},
    "Kass's CHAID": {"algorithm": "chaid"},
    "Gini": {"criterion": "gini"},
    "sub-trees read every score": {"subtree_scores": "all"},
    "sub-trees on predicted rows": {"subtree_rows": "predicted"},
}


def fit(train, **change):
    settings = {"algorithm": "multiway", "calibration": None, "significance": None} | change
    return cl.MixedTreeClassifier(min_samples_leaf=LEAF_SIZE, **settings).fit(train)


def pruned_paths(model):
    """The columns that each path asks for, once a branch that gives one class is made a leaf."""
    nodes, classes_below = model.describe()["nodes"], defaultdict(set)
    for node in reversed(nodes):
        if node["kind"] == "leaf":
            classes_below[node["id"]].add(node["prediction"])
        classes_below[node["parent"]] |= classes_below[node["id"]]
    columns = {0: []}
    for node in nodes[1:]:
        if len(classes_below[node["parent"]]) > 1:
            name = f"{node['condition']['concept']}::{node['condition']['levels'][0]}"
            columns[node["id"]] = [*columns[node["parent"]], model.schema_.names.index(name)]
    return [path for node, path in columns.items() if len(classes_below[node]) == 1]


def authors_accuracy(train, fresh, routes):
    """Their pruned hard tree, and their sub-trees on the path's own columns, in tenths."""
    known, new = (np.floor(10 * probabilities(rows)).clip(max=9) for rows in (train, fresh))
    n_right = 0
    for path in pruned_paths(fit(train, max_tree_gain=0)):
        old, here = train.concepts[:, path].all(axis=1), routes[:, path].all(axis=1)
        tree = AuthorsTree(known[old][:, path], train.labels[old], LEAF_SIZE)
        n_right += np.sum(tree.predict(new[here][:, path], pruned=True) == fresh.labels[here])
    return n_right / len(fresh)


def main():
    for folder in map(Path, sys.argv[1:]):
        train, fresh, test = (cl.read(folder / f"{n}.npz") for n in ("train", "validation", "test"))
        model, predicted = fit(train), binarize(fresh.scores, fresh.scale, fresh.schema)
        print(
            f"{folder}: MCBM-Joint {model.score(test, test.labels):.1%}, concepts "
            f"{concept_accuracy(test):.1%}, tree gain {model.tree_gain_:.3f}"
        )
        for name, change in CHANGES.items():
            print(f"  {name}: {fit(train, **change).score(fresh, fresh.labels):.1%}")
        for name, routes in (("", predicted), (", routed by the truth", fresh.concepts)):
            print(f"  the authors' sub-trees{name}: {authors_accuracy(train, fresh, routes):.1%}")


if __name__ == "__main__":
    main()
