"""conceptleak sweep"""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from conceptleak.cli.common import Force, wrote
from conceptleak.cli.inputs import InputOptions
from conceptleak.cli.model_options import ModelOptions
from conceptleak.cli.results import render
from conceptleak.cli.rows import beside_joint, read_training_rows
from conceptleak.data.errors import InputError
from conceptleak.io.outputs import check_outputs, has_columns

_REPORTS = (".html", ".md", ".json", ".svg", ".pdf", ".png")


def sweep(
    *files: Path,
    held_out: Path,
    sizes: str = "150,70,50,30,20,5",
    out: Path | None = None,
    joint: Path | None = None,
    held_out_joint: Path | None = None,
    force: Force = False,
    tree: ModelOptions = ModelOptions(),
    options: InputOptions = InputOptions(),
) -> None:
    """Fit a mixed tree at several leaf sizes, and score each.

    Args:
        files: Predictions to fit on.
        held_out: Predictions to score on. Choose a size on validation rows, not on test rows.
        sizes: The leaf sizes, with commas between them.
        out: Also write a table (.csv, .tsv, .jsonl, .parquet), a report (.html, .md, .json) or a
            chart (.svg, .pdf, .png).
        joint: A joint encoder's scores for the rows to fit on.
        held_out_joint: Its scores for the held-out rows.
    """
    from conceptleak.data.concept_data import ConceptData
    from conceptleak.io.write import table_format, write_table
    from conceptleak.studies.sweep import sweep_leaf_size

    if not all(size.strip().isdecimal() for size in sizes.split(",")):
        raise InputError(f'--sizes is "{sizes}". Give whole numbers, such as 150,30,5.')
    is_report = out is not None and out.suffix.lower() in _REPORTS
    if out is not None and not is_report:
        table_format(out)
    inputs = options.paths(*files, held_out, joint, held_out_joint, tree.calibration_file)
    is_ours = has_columns("min_samples_leaf,n_paths,n_nodes,.*,auc")
    check_outputs([out], inputs, kind="sweep", force=force, is_earlier_table=is_ours)

    def read(paths: Sequence[Path], second: Path | None) -> ConceptData:
        return beside_joint(
            read_training_rows(paths, options, with_joint=not second), second, options
        )

    train = read(files, joint)
    table = sweep_leaf_size(
        train,
        read([held_out], held_out_joint),
        [int(size) for size in sizes.split(",")],
        model=tree.classifier(train),
        calibration_data=tree.calibration_data(options),
    )
    if out is not None:
        if is_report:
            render(table).save(out)
        else:
            write_table(out, {name: table[name] for name in table})
        wrote(out)
    render(table).print()
