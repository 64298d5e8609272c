"""`render`, and what rows and studies add to a model's report. A model keeps none of its rows."""

from __future__ import annotations

import warnings
from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from conceptleak.data.concept_data import ConceptData
from conceptleak.data.errors import ConceptLeakWarning, InputError, quoted
from conceptleak.data.labels import class_codes
from conceptleak.findings.evaluation import SweepRecord
from conceptleak.findings.model import ModelPath, ModelRecord, ScoredConcept
from conceptleak.findings.result import Result
from conceptleak.findings.tree import SplitRows
from conceptleak.io.atomic import PathLike
from conceptleak.report.kinds import KINDS
from conceptleak.report.rendering import Rendering
from conceptleak.report.results import Printable
from conceptleak.report.splits import SplitView

if TYPE_CHECKING:
    from conceptleak.mixed.classifier import MixedTreeClassifier


def render(
    thing: Any,
    *,
    data: Any = None,
    evaluation: Any = None,
    frontier: Any = None,
    interventions: Any = None,
    images: PathLike | None = None,
    shell: bool = False,
) -> Rendering:
    """Show any result, a fitted model, or the table of a sweep.

    Args:
        thing: what to show, or its plain dict.
        data: with a model, labelled rows. They add each leaky path's score histogram and example
            rows, and the quality of each concept.
        evaluation: with a model, its `evaluate`, to add to its report.
        frontier: with a model, its `conceptleak.frontier`.
        interventions: with a model, its `conceptleak.intervention_curves`.
        images: the folder of the rows' images. A page then holds thumbnails of its example rows.
        shell: give the next steps as shell commands, in place of Python.

    Returns:
        An object with `text`, `print`, `html`, `markdown`, `save`, `plot` and `method`.

    Example:
        >>> import conceptleak as cl
        >>> truth = [[0], [1]] * 20
        >>> model = cl.MixedTreeClassifier(calibration=None).fit(truth, [0, 1] * 20, concepts=truth)
        >>> cl.render(model).html().startswith("<!DOCTYPE html>")
        True
    """
    result = _result(thing, KINDS, "The thing to render")
    given = {"evaluation": evaluation, "frontier": frontier, "interventions": interventions}
    studies = {
        kind: _result(part, [kind], f"{kind}=") for kind, part in given.items() if part is not None
    }
    if isinstance(result, ModelRecord):
        result = _with_studies(result if data is None else _with_rows(result, thing, data), studies)
    elif studies or data is not None:
        raise InputError(f"{next(iter(studies), 'data')}= goes with a fitted model. Leave it out.")
    return Rendering(result, images, shell=shell)


def _with_studies(model: ModelRecord, studies: Mapping[str, Any]) -> ModelRecord:
    model = replace(model, **studies)
    rules = [path.rule for path in model.paths]
    if model.evaluation and [path.rule for path in model.evaluation.paths] != rules:
        raise InputError("evaluation= has other paths than this model. Evaluate this model itself.")
    for name, study in studies.items():
        if len({model.digest, study.model_digest} - {None}) > 1:
            if name == "evaluation":
                raise InputError("evaluation= is of another model. Evaluate this model itself.")
            # A pruned model is often shown beside the frontier that it was chosen from.
            message = f"{name}= is of another model, or of this one before a revision."
            warnings.warn(message, ConceptLeakWarning, stacklevel=3)
    return model


def _result(thing: Any, kinds: Collection[str], role: str) -> Result:
    """A result, from itself, its plain dict, a fitted model or a sweep's table."""
    found = SweepRecord.from_frame(thing) or thing
    if hasattr(thing, "prune"):
        from conceptleak.mixed.classifier import description_of  # imports scikit-learn

        found = description_of(thing)
    kind = found.kind if isinstance(found, Result) else None
    if isinstance(found, Mapping):
        kind = found.get("kind")
    if not isinstance(kind, str) or kind not in kinds:
        named = f'of kind "{kind}"' if isinstance(kind, str) else f"of type {type(thing).__name__}"
        remedy = (
            " Open a saved file with conceptleak.load." if isinstance(thing, str | Path) else ""
        )
        raise InputError(f"{role} is {named}. Pass a result of kind {quoted(kinds)}.{remedy}")
    if isinstance(found, Result):
        return found
    types: list[Any] = Printable.__subclasses__()
    result: Result = next(t for t in types if t.kind == kind).from_dict(
        {"format_version": 1, **found}
    )
    return result


def _with_rows(
    described: ModelRecord, model: MixedTreeClassifier, data: ConceptData
) -> ModelRecord:
    """The model's description, with a `split` on each leaky path and each concept's quality."""
    # These import scikit-learn and numba, which no other result needs.
    from conceptleak.leakage.readable_split import describe_sides
    from conceptleak.meaning.quality import concept_quality
    from conceptleak.mixed.classifier import fitted_tree
    from conceptleak.mixed.inputs import labels_of, model_scores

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
        ScoredConcept(**vars(concept) | vars(concept_quality(data, given[concept.name])))
        if concept.name in given
        else concept
        for concept in described.concepts
    ]
    return replace(described, paths=list(map(path_with_rows, described.paths)), concepts=concepts)
