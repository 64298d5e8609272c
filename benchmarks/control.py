"""What `significance` keeps where nothing leaks, and what each control costs on a real encoder.

    python benchmarks/control.py FOLDER

FOLDER holds an encoder's train.npz and test.npz, as `conceptleak train morpho-mnist` writes them.
It prints the tables of docs/control.md.
"""

import argparse
from pathlib import Path

import conceptleak as cl
from conceptleak.data.progress import track

RUNS = 200
LEVEL = 0.05
VARIANTS = [
    {"max_tree_gain": 0},
    {"max_tree_gain": 0.02},
    {"max_tree_gain": 0.05},
    {},
    {"significance": LEVEL},
    {"algorithm": "chaid"},
    {"subtree_scores": "all"},
    {"subtree_scores": "all", "subtree_min_samples_leaf": 20, "significance": LEVEL},
]


def false_alarms():
    print(f"| World | Runs with a leaky split | With `significance={LEVEL}` |\n|---|---|---|")
    for world in ("null", "ent", "entx", "patients"):
        alarms = {None: 0, LEVEL: 0}
        for seed in track(range(RUNS), world):
            data = cl.datasets.make_world(world, random_state=seed).data
            for level in alarms:
                model = cl.MixedTreeClassifier(significance=level, random_state=seed).fit(data)
                alarms[level] += model.n_leaky_splits_ > 0
        print(f"| `{world}` | {alarms[None]} of {RUNS} | {alarms[LEVEL]} of {RUNS} |")


def costs(folder):
    train, test = cl.read(folder / "train.npz"), cl.read(folder / "test.npz")
    print("| Setting | Leaky splits | Tree gain | Test accuracy |\n|---|---|---|---|")
    for variant in VARIANTS:
        model = cl.MixedTreeClassifier(min_samples_leaf=150, **variant).fit(train)
        setting = ", ".join(f"`{name}={value!r}`" for name, value in variant.items()) or "defaults"
        accuracy = model.evaluate(test).mixed.accuracy
        print(f"| {setting} | {model.n_leaky_splits_} | {model.tree_gain_:.3f} | {accuracy:.2%} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    costs(parser.parse_args().folder)
    print()
    false_alarms()


if __name__ == "__main__":
    main()
