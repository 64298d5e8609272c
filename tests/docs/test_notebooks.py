"""The notebooks run from top to bottom in a real kernel, and say what their prose promises."""

from pathlib import Path

import nbformat
from nbclient import execute

EXAMPLES = Path(__file__).parents[2] / "examples"


def shown_by(name, folder):
    notebook = execute(nbformat.read(EXAMPLES / name, as_version=4), cwd=folder, timeout=600)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    return "\n".join(o.get("text") or o.get("data", {}).get("text/plain", "") for o in outputs)


def test_the_clinical_table_goes_from_an_audit_to_a_shipped_model(real_data, tmp_path, monkeypatch):
    monkeypatch.setenv("CONCEPTLEAK_DATA", str(real_data))
    shown = shown_by("clinical-table.ipynb", tmp_path)
    assert "GCS_median" in shown
    assert (tmp_path / "shipped.json").exists()


def test_the_torch_model_leaks_less_under_the_loss(tmp_path):
    assert "relies on leakage less" in shown_by("torch-model.ipynb", tmp_path)
