"""--head and --head-reads, which several commands take."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from conceptleak.data.errors import InputError
from conceptleak.data.text import printable

if TYPE_CHECKING:
    from conceptleak.data.concept_data import ConceptData
    from conceptleak.data.head import LinearHead

HeadReads = Literal["scores", "probabilities", "logits"]


def head_file(reference: str | None) -> Path | None:
    from conceptleak.io.formats.opener import split_reference

    return None if reference is None else Path(split_reference(reference)[0])


def head_flags(reference: str | None, reads: HeadReads | None) -> list[str]:
    """The words that name the same head in another command."""
    flags = {"--head": reference, "--head-reads": reads}
    return [word for flag, value in flags.items() if value for word in (flag, value)]


def read_head_for(
    data: ConceptData, reference: str | None, reads: HeadReads | None
) -> LinearHead | None:
    """Read --head, and say what was understood of it."""
    if reference is None:
        if reads is not None:
            raise InputError("--head-reads describes a head. Name its file with --head.")
        return None
    from conceptleak.data.schema import UNKNOWN_SUFFIX
    from conceptleak.io.heads import read_head

    names = [name for name in data.names if not name.endswith(UNKNOWN_SUFFIX)]
    n_scores, n_extra = len(names), sum(values.shape[1] for values in data.extra.values())
    widths = {n_scores, n_extra, n_scores + n_extra} - {0}
    head, summary = read_head(reference, reads=reads, n_columns=widths, names=names)
    print(printable(summary), file=sys.stderr)
    return head
