"""One sentence of method, to cite."""

from __future__ import annotations

from conceptleak.data.version import __version__
from conceptleak.findings.audit import AuditRecord
from conceptleak.findings.comparison import ComparisonRecord
from conceptleak.report import audit_text
from conceptleak.report.metrics import METRICS
from conceptleak.report.words import counted, listed

_SWAPS = "when rows with the same true concepts swap predictions"
_BITS = "leakage, I(label; scores | true concepts), by held-out probes"
_SHARE = "the named share, the part of a score's explained variance that is due to its own concept"


def of_audit(audit: AuditRecord) -> str:
    first, parts = audit.targets[0] if audit.targets else audit, []
    if (head := first.head) and head.leading.reliance is not None:
        how = "exact permutation test" if head.basis == "exact" else "from cross-fitted residuals"
        parts.append(f"reliance, the {METRICS[head.leading_metric].name} lost {_SWAPS} ({how})")
    if audit_text.has_paths(first):
        parts.append(
            f"{_BITS} ({'exact permutation' if first.basis == 'exact' else 'model-based'} test)"
        )
    if first.meaning:
        parts.append(_SHARE)
    if first.head and first.head.as_shown is not None:
        parts.append("the share of decisions that follow from the thresholded scores")
    if first.sparsity:
        parts.append("a sparse head's accuracy, against that on randomly rotated scores")
    rows = counted(audit.n_rows, "row")
    rows += f" in {counted(audit.n_groups, 'group')}" if audit.n_groups else ""
    rows += f" and {len(audit.targets)} targets, with Holm's correction" if audit.targets else ""
    parts += ["each again on undisputed annotations"] * bool(audit_text.disputes(first))
    parts += ["sources, chosen on half the rows and tested on the rest"] * bool(first.n_candidates)
    tool = f"conceptleak {audit.package_version} (seed {audit.seed})"
    return f"With {tool}, on {rows}, we measured {_joined(parts) or 'nothing of leakage'}."


def of_comparison(comparison: ComparisonRecord) -> str:
    audits, parts = comparison.audits, []
    if comparison.leading_metric:
        parts.append(f"reliance, the {METRICS[comparison.leading_metric].name} lost {_SWAPS}")
    parts += [_BITS] * any(audit.leakage.bits is not None for audit in audits)
    parts += [_SHARE] * any(audit.named_share for audit in audits)
    text = f"With conceptleak {__version__} we measured {_joined(parts) or 'nothing of leakage'}"
    if not comparison.differences:
        return f"{text}; no difference was tested."
    scopes = {"models": "the sampling of rows", "methods": "the sampling of rows and of seeds"}
    is_guarded = any(one.undisputed is not None for one in comparison.differences)
    allowed = listed(sorted({scopes[difference.scope] for difference in comparison.differences}))
    return (
        f"{text}; differences are paired on the same {counted(audits[0].n_rows, 'row')}, with 95% "
        f"intervals that allow for {allowed}, and two-sided p-values with Holm's correction"
        f"{'; one in leakage must also hold where score and annotation agree' * is_guarded}."
    )


def _joined(parts: list[str]) -> str:
    return f"{'; '.join(parts[:-1])}; and {parts[-1]}" if len(parts) > 1 else "".join(parts)
