"""From the files that users have to `ConceptData`."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from conceptleak.data.concept_data import ConceptData
from conceptleak.data.errors import InputError
from conceptleak.io.atomic import PathLike


def read(
    files: PathLike | Sequence[PathLike],
    *,
    label: str | None = None,
    group: str | None = None,
    scale: str = "auto",
    columns: Sequence[str] | None = None,
    **_later: Any,
) -> ConceptData:
    """Read predictions in one of our own two layouts."""
    path = os.fspath(files if isinstance(files, str | os.PathLike) else files[0])
    if not os.path.isfile(path):  # noqa: PTH113
        raise InputError(f"There is no file {path}.")
    if path.endswith(".npz"):
        found = dict(np.load(path))
        key = next(key for key in ("logits", "probabilities", "scores") if key in found)
        scores, truth = found[key], found.get("concepts")
        names = [
            str(name) for name in found.get("names", [f"c{j}" for j in range(scores.shape[1])])
        ]
        labels, groups, ids = found.get("labels"), found.get("groups"), found.get("ids")
        stated = "auto" if key == "scores" else key
    else:
        import pandas as pd

        table = pd.read_csv(path, keep_default_na=False)
        stated = "logit" if any(name.endswith("_logit") for name in table) else "prob"
        names = [name.rpartition("_")[0] for name in table if name.endswith(f"_{stated}")]
        scores = table[[f"{name}_{stated}" for name in names]].to_numpy()
        wanted = [f"{name}_true" for name in names]
        truth = table[wanted].to_numpy() if set(wanted) <= set(table) else None
        labels, groups, ids = (table.get(own) for own in (label or "label", group or "group", "id"))
    if columns is not None:
        order = [names.index(name) for name in columns]
        names, scores = list(columns), scores[:, order]
        truth = None if truth is None else truth[:, order]
    data = ConceptData.from_arrays(
        scores,
        labels,
        concepts=truth,
        names=names,
        groups=groups,
        ids=ids,
        scale=stated if scale == "auto" else scale,
    )
    summary = [f"Read {len(data):,} rows and {len(names)} columns from {path}."]
    source = {"files": [path], "summary": summary, "scale_stated": (scale, stated) != ("auto",) * 2}
    return replace(data, source=source)
