"""conceptleak predict"""

from __future__ import annotations

from pathlib import Path

from conceptleak.cli.common import Force, wrote
from conceptleak.cli.inputs import InputOptions
from conceptleak.cli.rows import PredictionOptions, needs_row_numbers
from conceptleak.data.text import counted
from conceptleak.io.outputs import check_outputs, has_columns

_OURS = r"id,prediction,probability_.*,changed_by_leakage(,uses_head,rule_agrees)?(,row_number)?"


def predict(
    model: Path,
    /,
    *files: Path,
    out: Path,
    force: Force = False,
    source: PredictionOptions = PredictionOptions(),
    options: InputOptions = InputOptions(),
) -> None:
    """Predict with a mixed tree.

    Writes each row's id, prediction, probability of each class, path, and whether leakage changed
    its class. A model with admitted paths adds uses_head and rule_agrees. Filtered rows without ids
    also get their row number in the file.

    Args:
        model: A saved mixed tree.
        files: Concept scores. Columns are matched to the model's by name, and no truth is needed.
        out: The table to write: .csv, .tsv, .jsonl or .parquet.
    """
    import numpy as np

    from conceptleak.io.write import table_format, write_table
    from conceptleak.loading import load_model

    table_format(out)
    inputs = options.paths(model, *files, *source.paths())
    check_outputs([out], inputs, kind="predict", force=force, is_earlier_table=has_columns(_OURS))
    fitted = load_model(model)
    data, corrections = source.read(files, options, fitted)
    trace = fitted.trace(data, corrections)
    shares = zip(fitted.classes_.tolist(), trace.probabilities.T, strict=True)
    admitted = {"uses_head": trace.uses_head, "rule_agrees": trace.rule_agrees}
    write_table(
        out,
        {
            "id": np.arange(len(data)) if data.ids is None else data.ids,
            "prediction": trace.predictions,
            **{f"probability_{label}": share for label, share in shares},
            "path": trace.paths,
            "changed_by_leakage": trace.changed_by_leakage,
            **(admitted if fitted.admitted_paths_ else {}),
            **({"row_number": data.row_numbers} if needs_row_numbers(data) else {}),
        },
    )
    changed = int(trace.changed_by_leakage.sum())
    who = f"Your head decided {trace.uses_head.sum():,}. " if fitted.admitted_paths_ else ""
    print(
        f"Predicted {counted(len(data), 'row')}. {who}The hard rule was overruled in {changed:,}."
    )
    if fitted.class_weight is not None:
        print("The probabilities are weighted by class, and so are not observed rates.")
    wrote(out)
