"""Lets a result show and save itself."""

from __future__ import annotations

from conceptleak.io.atomic import PathLike
from conceptleak.report.rendering import render


class Shown:
    """For results that have `to_dict`: a table when printed, a page in a notebook."""

    def save(self, path: PathLike) -> None:
        """Write .html, .md or .json, or a chart as .svg, .pdf or .png."""
        render(self).save(path)

    def _repr_html_(self) -> str:
        return render(self)._repr_html_()

    def __repr__(self) -> str:
        return repr(render(self))
