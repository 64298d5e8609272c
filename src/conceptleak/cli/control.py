"""conceptleak control"""

from __future__ import annotations

from pathlib import Path

from conceptleak.cli.common import Force, JsonTarget, Repeated, json_file
from conceptleak.cli.features import read_candidates
from conceptleak.cli.inputs import InputOptions
from conceptleak.cli.results import check_report, deliver
from conceptleak.cli.rows import read_rows
from conceptleak.io.outputs import check_outputs


def control(
    *files: Path,
    features: Path,
    skip: Repeated = (),
    out: Path | None = None,
    json: JsonTarget = None,
    draws: int = 19,
    seed: int = 0,
    force: Force = False,
    options: InputOptions = InputOptions(),
) -> None:
    """Say whether as many random concepts predict the label as well.

    Args:
        files: Concept scores and labels, and any true concepts, of rows that the encoder has not
            seen.
        features: What the encoder reads, or an embedding of it: a table or an array, joined by id
            or by row.
        skip: A feature or a pattern to leave out. May be repeated.
        out: Write a report: .html or .md.
        json: Write the result as JSON. With -, standard output holds the JSON alone.
        draws: How many sets of random concepts. The least p-value is 1 / (draws + 1).
        seed: Seeds the random concepts and the folds.
    """
    import numpy as np

    from conceptleak.remedies.random_concepts import random_concept_control

    check_report(out)
    inputs = options.paths(*files, features)
    check_outputs([out, json_file(json)], inputs, kind="control", force=force)
    data = read_rows(files, options)
    table = np.column_stack(list(read_candidates(features, data, options.id, skip).values()))
    deliver(random_concept_control(data, table, n_draws=draws, random_state=seed), out, json)
