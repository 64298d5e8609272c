"""conceptleak demo"""

from __future__ import annotations

from pathlib import Path

from conceptleak.cli.audit import audit
from conceptleak.cli.common import Force, tell
from conceptleak.data.commands import command
from conceptleak.data.errors import InputError
from conceptleak.data.progress import say
from conceptleak.io.outputs import check_outputs, has_columns

_FILES = ("predictions.csv", "fit.csv", "test.csv", "head.npz", "report.html", "audit.json")
# The tables hold no mark, but no other model has these concepts.
_OWN_COLUMNS = r".*,top_heavy_logit,.*,has_loop_logit(,.*)?"


def demo(*, out: Path = Path("conceptleak-demo"), force: Force = False) -> None:
    """Audit a small encoder that is trained on the spot.

    Measures shape concepts on scikit-learn's handwritten digits, trains an encoder on the
    concepts alone and a linear head on its scores, writes their held-out predictions as a CSV,
    and audits that file.

    Args:
        out: The folder to write to.
    """
    from conceptleak.datasets.demo import N_TRAINING_ROWS, demo_model
    from conceptleak.io.heads import write_head
    from conceptleak.io.write import write_predictions

    files = [out / name for name in _FILES]
    predictions, to_fit, to_test, head_file, report, findings = files
    _check_folder(files, force)
    say(f"Training a concept encoder on {N_TRAINING_ROWS} digits. It never sees their labels.")
    data, head = demo_model()
    write_predictions(predictions, data)
    write_head(head_file, head, kind="demo")
    # Two parts of the same rows, for trying out fit and evaluate.
    middle = 2 * len(data) // 3
    write_predictions(to_fit, data.take(slice(middle)))
    write_predictions(to_test, data.take(slice(middle, None)))
    for earlier in (report, findings):
        earlier.unlink(missing_ok=True)
    audit(predictions, head=str(head_file), out=report, json=str(findings))
    tell("", f"Open {report} in a browser. {predictions} shows the layout for your own model.")
    tell(f"Also try: {command('fit', to_fit, '--out', 'model.json')}")


def _check_folder(files: list[Path], force: bool) -> None:
    """An audit or a head counts as an earlier demo's only beside that demo's predictions."""
    check_outputs(
        files, [], kind=("demo", "audit"), force=force, is_earlier_table=has_columns(_OWN_COLUMNS)
    )
    if not (force or files[0].exists()) and (taken := [file for file in files if file.exists()]):
        raise InputError(
            f"{taken[0]} exists, and is not an earlier demo's, so it would be lost.\n"
            "Choose another folder with --out, or add --force to replace it."
        )
