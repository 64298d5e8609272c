"""conceptleak evaluate"""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from conceptleak.cli import common
from conceptleak.cli.common import Force, JsonTarget, Switch
from conceptleak.cli.inputs import InputOptions, open_model
from conceptleak.cli.results import Verbose, check_report, render, screen
from conceptleak.cli.rows import read_for_model
from conceptleak.data.errors import InputError
from conceptleak.io.outputs import check_outputs

_KINDS = ("evaluation", "frontier", "interventions", "model")


def evaluate(
    model: Path,
    /,
    *files: Path,
    out: Path | None = None,
    json: JsonTarget = None,
    images: Path | None = None,
    verbose: Verbose = False,
    frontier: Switch = False,
    interventions: Literal["random", "uncertain"] | None = None,
    train: Path | None = None,
    joint: Path | None = None,
    train_joint: Path | None = None,
    features: Path | None = None,
    seed: int = 0,
    force: Force = False,
    options: InputOptions = InputOptions(),
) -> None:
    """Score a mixed tree, and measure its reliance.

    Args:
        model: A saved mixed tree.
        files: Concept scores and labels of rows that the model was not fitted on.
        out: Write the model's report with these results: .html or .md. As .svg, .pdf or .png, it
            is the chart of --frontier or of --interventions, or else the tree.
        json: Write the results as JSON. With -, standard output holds the JSON alone.
        images: A folder of the rows' images, to show the examples in the page.
        verbose: List every path, and every point of the frontier.
        frontier: Also score each budget of tree gain or, with a head, each share of rows admitted.
        interventions: Also score as more and more concepts are corrected, in this order. Needs true
            concepts.
        train: The rows that the model was fitted on, to set a soft tree beside it in both.
        joint: A joint encoder's scores for the same rows, if the model was fitted on two encoders.
        train_joint: Its scores for the rows of --train.
        features: The table of features that the model's accepted proposals read. By default, the
            file of scores itself.
        seed: Seeds the random order of corrections.
    """
    from conceptleak.studies.frontier import frontier as find_frontier
    from conceptleak.studies.interventions import intervention_curves

    is_chart = check_report(out, images) in ("svg", "pdf", "png")
    if is_chart and frontier and interventions:
        raise InputError(
            f"{out} holds one chart. Ask for --frontier or --interventions, or end it in .html."
        )
    inputs = options.paths(model, *files, train, joint, train_joint, features)
    check_outputs([out, common.json_file(json)], inputs, kind=_KINDS, force=force)
    fitted = open_model(model)
    data = read_for_model(files, options, fitted, joint=joint, features=features)
    training = None
    if train is not None:
        training = read_for_model(
            [train], options, fitted, joint=train_joint, features=features, shares_features=True
        )

    evaluation = fitted.evaluate(data)
    studies: dict[str, Any] = {}
    if frontier:
        studies["frontier"] = find_frontier(fitted, data, train=training)
    if interventions is not None:
        studies["interventions"] = intervention_curves(
            data, model=fitted, train=training, order=interventions, random_state=seed
        )
    results = [evaluation, *studies.values()]
    try:
        if out is not None:
            if is_chart and studies:
                results[-1].save(out)
            else:
                render(fitted, data=data, evaluation=evaluation, images=images, **studies).save(out)
            common.wrote(out)
    finally:
        common.emit_json(json, replace(evaluation, **studies).to_dict())
        for result in results:
            render(result).print(full=verbose, file=screen(json))
            print(file=screen(json))
