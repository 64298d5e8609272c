"""conceptleak evaluate"""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Any, Literal

from conceptleak.cli import common
from conceptleak.cli.common import JsonTarget, Switch
from conceptleak.cli.inputs import InputOptions
from conceptleak.cli.rows import read_rows


def evaluate(
    model: Path,
    /,
    *files: Path,
    out: Path | None = None,
    json: JsonTarget = None,
    full: Switch = False,
    frontier: Switch = False,
    interventions: Literal["random", "uncertain"] | None = None,
    train: Path | None = None,
    joint: Path | None = None,
    train_joint: Path | None = None,
    seed: int = 0,
    options: InputOptions = InputOptions(),
) -> None:
    """Score a mixed tree, overall and path by path.

    Args:
        model: A saved mixed tree.
        files: Concept scores and labels of rows that the model was not fitted on.
        out: Write the model's report with these results: .html or .md.
        json: Write the results as JSON. With -, standard output holds the JSON alone.
        full: List every path and budget, and not only the main ones.
        frontier: Also score the best pruning at each budget of tree gain.
        interventions: Also score as more and more concepts are corrected, in this order. Needs true
            concepts.
        train: The rows that the model was fitted on, to set a soft tree beside it in both.
        joint: A joint encoder's scores for the same rows, if the model was fitted on two encoders.
        train_joint: Its scores for the rows of --train.
        seed: Seeds the random order of corrections.
    """
    from conceptleak.loading import load_model
    from conceptleak.report.rendering import check_format, render
    from conceptleak.studies.frontier import frontier as find_frontier
    from conceptleak.studies.interventions import intervention_curves

    if out is not None:
        check_format(out)
    inputs = [model, *options.paths(files), train, joint, train_joint]
    common.check_outputs([out, common.json_file(json)], inputs)
    fitted = load_model(model)
    data = read_rows(files, options, model=fitted, joint=joint)
    training = None
    if train is not None:
        training = read_rows([train], options, model=fitted, joint=train_joint)

    evaluation = fitted.evaluate(data)
    studies: dict[str, Any] = {}
    if frontier:
        studies["frontier"] = find_frontier(fitted, data, train=training)
    if interventions is not None:
        studies["interventions"] = intervention_curves(
            data, model=fitted, train=training, order=interventions, random_state=seed
        )
    screen = sys.stderr if json == common.STANDARD_OUTPUT else None
    for result in (evaluation, *studies.values()):
        render(result).print(full=full, file=screen)
        print(file=screen)
    as_dicts = {name: study.to_dict() for name, study in studies.items()}
    common.emit_json(json, {**evaluation.to_dict(), **as_dicts})
    if out is not None:
        render(fitted, data=data, evaluation=evaluation, **studies).save(out)
        common.wrote(out)
