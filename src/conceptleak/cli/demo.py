"""conceptleak demo"""

from __future__ import annotations

import sys
from pathlib import Path

from conceptleak.cli.audit import audit
from conceptleak.cli.common import check_outputs
from conceptleak.data.progress import say
from conceptleak.data.text import printable


def demo(*, out: Path = Path("conceptleak-demo")) -> None:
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

    predictions, report = out / "predictions.csv", out / "report.html"
    check_outputs([predictions, report], [])
    say(f"Training a concept encoder on {N_TRAINING_ROWS} digits. It never sees their labels.")
    data, head = demo_model()
    write_predictions(predictions, data)
    write_head(out / "head.npz", head)
    # Two parts of the same rows, for trying out fit and evaluate.
    middle = 2 * len(data) // 3
    write_predictions(out / "fit.csv", data.take(slice(middle)))
    write_predictions(out / "test.csv", data.take(slice(middle, None)))
    audit(predictions, head=str(out / "head.npz"), out=report, json=str(out / "audit.json"))
    print(
        f"\nOpen {printable(report)} in a browser. {printable(predictions)} shows the layout for "
        f"your own model.\nNext: conceptleak fit {printable(out / 'fit.csv')} --out model.json",
        file=sys.stderr,
    )
