"""Lets `pickle` find an audit's classes under the module path that old pickles name."""

from __future__ import annotations

import sys
from types import ModuleType
from typing import Any

_PACKAGE = "conceptleak.workflows"


class _PickledAudit:
    """Stands in while unpickling, and then becomes today's type, with today's fields."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        from conceptleak.findings.audit import AuditResult

        vars(self).update(vars(AuditResult.from_dict(state)))
        self.__class__ = AuditResult  # type: ignore[assignment]


def register() -> None:
    module = ModuleType(f"{_PACKAGE}.audit_result")
    vars(module).update(AuditResult=_PickledAudit, Record=dict)
    sys.modules.setdefault(_PACKAGE, ModuleType(_PACKAGE))
    sys.modules.setdefault(module.__name__, module)
