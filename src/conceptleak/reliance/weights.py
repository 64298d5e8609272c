"""What a linear head's weights show: how sparse it is, and which concepts it uses most."""

from __future__ import annotations

import numpy as np

from conceptleak.data.arrays import to_numpy
from conceptleak.data.concept_data import ConceptData
from conceptleak.data.head import AdaptedHead
from conceptleak.data.progress import track
from conceptleak.data.rows import at_most
from conceptleak.data.types import Array, Floats
from conceptleak.reliance.altered import editable, embeddings_of
from conceptleak.reliance.running import affordable_rows, run
from conceptleak.reliance.sparsity import sparse_weights

# Both are those of the papers that define NEC and NCC.
_ZERO_WEIGHT = 1e-5
_SHARE_OF_TERMS = 0.95
# These decide only precision.
_MOST_TERMS = 10_000_000
_ROWS_TO_PROBE = 200


def nec(weight: Floats) -> float:
    """The number of effective concepts (Srivastava et al., "VLG-CBM"): non-zero weights a class."""
    return np.count_nonzero(np.abs(weight) > _ZERO_WEIGHT) / len(weight)


def ncc(weight: Floats, inputs: Floats, rng: np.random.Generator) -> float:
    """The number of contributing concepts, as in M-CBM.

    It is how many of the largest |input × weight| make up 95 % of their sum, averaged over rows
    and classes, or over a sample of those pairs where there are millions of terms.
    """
    n_pairs = len(inputs) * len(weight)
    pairs = at_most(max(1000, _MOST_TERMS // weight.shape[1]), np.arange(n_pairs), rng)
    terms = np.abs(inputs[pairs // len(weight)] * weight[pairs % len(weight)])
    running = np.cumsum(np.sort(terms, axis=1)[:, ::-1], axis=1)
    totals = running[:, -1:]
    return float(np.mean((running < _SHARE_OF_TERMS * totals).sum(axis=1) + (totals[:, 0] > 0)))


def most_used_concepts(data: ConceptData, head: AdaptedHead | None, count: int) -> list[int]:
    """Indices into the schema's concepts, the most used first.

    Without a head, a sparse linear one is fitted to the model's predictions, or else to the labels.
    """
    rng = np.random.default_rng(0)
    part = data.take(affordable_rows(data, np.arange(len(data)), rng))
    if head is None:
        use = _by_concept(part, np.abs(sparse_weights(part)).sum(axis=0))
    else:
        use = concept_use(head, part, rng)
    return [int(index) for index in np.argsort(-use, kind="stable")[:count]]


def concept_use(head: AdaptedHead, data: ConceptData, rng: np.random.Generator) -> Floats:
    """For each concept, how far its scores and its embedding move the head's outputs."""
    if head.weight is None:
        return _by_shuffling(
            head, data.take(at_most(_ROWS_TO_PROBE, np.arange(len(data)), rng)), rng
        )
    weight = head.weight
    if len(weight) > 1 and data.label_kind == "classes":
        # What a score adds to every class alike decides nothing.
        weight = weight - np.median(weight, axis=0)
    by_input = np.abs(weight).sum(axis=0) * head.inputs(data).std(axis=0)
    use: Floats = np.zeros(len(data.schema.concepts))
    if head.parts != "extra":
        n_scores = data.scores.shape[1]
        use, by_input = _by_concept(data, by_input[:n_scores]), by_input[n_scores:]
    ends = np.cumsum([values.shape[1] for values in data.extra.values()], dtype=np.intp)
    owners = embeddings_of(data)
    for name, of_extra in zip(data.extra, np.split(by_input, ends), strict=False):
        if name in owners:
            use[owners[name]] += of_extra.sum()
    return use


def _by_concept(data: ConceptData, by_column: Floats) -> Floats:
    return np.asarray(np.bincount(data.schema.concept_of_column, by_column), dtype=np.float64)


def _by_shuffling(head: AdaptedHead, data: ConceptData, rng: np.random.Generator) -> Floats:
    def outputs(rows: ConceptData) -> Array:
        raw = to_numpy(head(rows))
        return raw if raw.dtype.kind == "f" else run(head, rows).decided_labels

    work, source, owners = editable(data), rng.permutation(len(data)), embeddings_of(data)
    before, back, use = outputs(work), np.argsort(source), []
    for index, concept in enumerate(track(data.schema.concepts, "Probing the head")):
        parts = [work.scores[:, column] for column in concept.columns]
        parts += [work.extra[name] for name, owner in owners.items() if owner == index]
        for part in parts:
            part[:] = part[source]
        after = outputs(work)
        use.append(np.mean(np.abs(after - before) if after.dtype.kind == "f" else after != before))
        for part in parts:
            part[:] = part[back]
    return np.array(use)
