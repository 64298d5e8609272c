"""conceptleak refine"""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from conceptleak.cli.common import Force, JsonTarget, Repeated, json_file
from conceptleak.cli.features import own_features, read_feature_columns, without
from conceptleak.cli.inputs import InputOptions
from conceptleak.cli.results import check_report, deliver
from conceptleak.cli.rows import read_training_rows
from conceptleak.io.outputs import check_outputs


def refine(
    *files: Path,
    features: Path | None = None,
    skip: Repeated = (),
    out: Path | None = None,
    json: JsonTarget = None,
    images: Path | None = None,
    min_samples_leaf: int | None = None,
    max_proposals: int = 10,
    seed: int = 0,
    force: Force = False,
    options: InputOptions = InputOptions(),
) -> None:
    """Propose the concepts that a leaking model lacks.

    Args:
        files: Concept scores, true concepts and labels, of rows that the encoder has not seen.
        features: A table of things that a person could read off a case, joined by id or by row.
            By default, the files' spare columns and --metadata.
        skip: A feature or a pattern to leave out, such as one known only later. May be repeated.
        out: Write a report: .html or .md.
        json: Write the proposals, for fit --accept. With -, standard output holds the JSON alone.
        images: A folder of the rows' images, to show the examples in the page.
        min_samples_leaf: The fewest rows of a path, in the half that is searched.
        max_proposals: The most to measure and list.
        seed: Seeds the division into a half to search and a half to test on.
    """
    from conceptleak.remedies.refinement import refine as propose

    check_report(out, images)
    inputs = options.paths(*files, features)
    check_outputs([out, json_file(json)], inputs, kind="refinement", force=force)
    data = read_training_rows(files, options, with_joint=False)
    columns = (
        own_features(data) if features is None else read_feature_columns(features, data, options.id)
    )
    refinement = propose(
        data,
        without(columns, skip),
        min_samples_leaf=min_samples_leaf,
        max_proposals=max_proposals,
        random_state=seed,
    )
    table = features or next(iter(options.metadata), None)
    given = {key: data.source.get(key) for key in ("arguments", "options")}
    given |= {"json": json_file(json) and json, "features": table and str(table)}
    deliver(replace(refinement, input=given), out, json, images)
