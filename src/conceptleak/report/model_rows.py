"""What labelled rows add to a model's report. The model itself keeps none of its rows."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from conceptleak.data.concept_data import ConceptData
from conceptleak.data.labels import class_codes
from conceptleak.findings.model import ModelPath, ModelRecord, ScoredConcept, SplitRows
from conceptleak.leakage.readable_split import describe_sides
from conceptleak.meaning.quality import concept_quality
from conceptleak.mixed.classifier import MixedTreeClassifier, fitted_tree
from conceptleak.mixed.inputs import labels_of, model_scores
from conceptleak.report.splits import SplitView


def with_rows(described: ModelRecord, model: MixedTreeClassifier, data: ConceptData) -> ModelRecord:
    """The model's description, with a `split` on each leaky path and each concept's quality."""
    tree = fitted_tree(model)
    codes = class_codes(labels_of(data, "data"), tree.classes)
    scores = model_scores(data, tree)
    confidences, path_of_row = tree.confidences(scores), tree.path_of_node[tree.apply(scores)]
    has_class = codes < len(tree.classes)

    def path_with_rows(path: ModelPath) -> ModelPath:
        if not path.leaky_splits:
            return path
        rows = np.flatnonzero((path_of_row == path.id) & has_class)
        if not len(rows):
            return path
        node = path.leaky_splits[0].node
        column, threshold = int(tree.tree.column[node]), float(tree.tree.threshold[node])
        encoder, score_column = divmod(column, len(tree.schema.names))
        # Rows are divided on the model's own scale, and only then worded as calibrated scores.
        above, below, histogram = describe_sides(
            confidences[rows, column].astype(np.float64),
            threshold,
            data,
            rows,
            codes,
            len(tree.classes),
            is_probability=tree.encoders[encoder].confidence_scale(score_column) == "probability",
            telling=SplitView.of_model(described, path).telling,
        )
        name, worded, _ = tree.word_score(column, threshold)
        edges = [tree.word_score(column, edge)[1] for edge in histogram.edges]
        histogram = replace(histogram, edges=edges)
        split = SplitRows(
            above=above, below=below, histogram=histogram, score_name=name, threshold=worded
        )
        return replace(path, split=split)

    given = {concept.name: concept for concept in data.schema.concepts}
    concepts = [
        ScoredConcept(
            name=concept.name, levels=concept.levels, **concept_quality(data, given[concept.name])
        )
        if concept.name in given
        else concept
        for concept in described.concepts
    ]
    return replace(described, paths=list(map(path_with_rows, described.paths)), concepts=concepts)
