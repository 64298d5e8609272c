"""What labelled rows add to a model's report. The model itself keeps none of its rows."""

from __future__ import annotations

import numpy as np

from conceptleak.data.concept_data import ConceptData
from conceptleak.data.types import Array, Floats, Ints, Json
from conceptleak.leakage.readable_split import describe_sides
from conceptleak.meaning.quality import concept_quality
from conceptleak.mixed.classifier import MixedTreeClassifier
from conceptleak.mixed.evaluation import class_codes
from conceptleak.mixed.held_out import fitted_tree, labels_of, scores_for
from conceptleak.mixed.model import MixedTree


def with_rows(described: Json, model: MixedTreeClassifier, data: ConceptData) -> Json:
    """The model's description, with a `split` on each leaky path and each concept's quality."""
    tree = fitted_tree(model)
    codes = class_codes(labels_of(data, "data"), tree.classes)
    scores = scores_for(tree, data)
    confidences, path_of_row = tree.confidences(scores), tree.path_of_node[tree.apply(scores)]
    ids = np.arange(len(data)) if data.ids is None else data.ids
    has_class = codes < len(tree.classes)

    def path_with_rows(path: Json) -> Json:
        if not path["leaky_splits"]:
            return path
        rows = np.flatnonzero((path_of_row == path["id"]) & has_class)
        if not len(rows):
            return path
        node = path["leaky_splits"][0]["node"]
        return {**path, "split": _split(tree, node, confidences[rows], codes[rows], ids[rows])}

    given = {concept.name: concept for concept in data.schema.concepts}
    concepts = [
        own | concept_quality(data, given[own["name"]]).to_dict() if own["name"] in given else own
        for own in described["concepts"]
    ]
    paths = [path_with_rows(path) for path in described["paths"]]
    return {**described, "paths": paths, "concepts": concepts}


def _split(model: MixedTree, node: int, confidences: Floats, codes: Ints, ids: Array) -> Json:
    """Rows are divided on the model's own scale, and only then worded as calibrated scores."""
    column, threshold = int(model.tree.column[node]), float(model.tree.threshold[node])
    encoder, own_column = divmod(column, len(model.schema.names))
    above, below, histogram = describe_sides(
        confidences[:, column].astype(np.float64),
        threshold,
        codes,
        ids,
        len(model.classes),
        is_probability=model.encoders[encoder].confidence_scale(own_column) == "probability",
    )
    name, worded, _ = model.word_score(column, threshold)
    edges = [model.word_score(column, edge)[1] for edge in histogram.edges]
    sides = {"above": above, "below": below}
    return {
        **sides,
        "score_name": name,
        "threshold": worded,
        "histogram": {**histogram, "edges": edges},
    }
