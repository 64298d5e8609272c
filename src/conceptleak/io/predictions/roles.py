"""Gives each field of the opened files its role. What an option names is claimed first."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from conceptleak.data.errors import InputError, quoted
from conceptleak.data.scales import Scale, resolve_scale
from conceptleak.io.formats.fields import Field
from conceptleak.io.name_roles import SPLIT_WORDS, interpretations, loose, words_of
from conceptleak.io.options import RowFilter
from conceptleak.io.predictions.columns.layout import find_layout
from conceptleak.io.predictions.columns.pairing import Pair
from conceptleak.io.predictions.columns.task_outputs import TaskOutputs
from conceptleak.io.predictions.extras import find_named_extras, find_stated_extras
from conceptleak.io.predictions.outputs import OutputFields, find_stated_outputs, guess_outputs
from conceptleak.io.predictions.side_fields import ArchiveNotes, find_given, find_images, read_notes
from conceptleak.io.tables.cells import count_distinct
from conceptleak.io.tables.groups import find_group
from conceptleak.io.tables.ids import IdFields, find_id_fields
from conceptleak.io.tables.labels import LabelFields, find_label
from conceptleak.io.tables.masks import MaskSource, find_stated_mask
from conceptleak.io.tables.open_files import OpenFiles

_COLUMNS_TO_OFFER = 200


@dataclass
class Roles:
    """Which fields hold what.

    Attributes:
        pairs: the columns of scores, each with its truth if it has any.
        joint_columns: the names of a second encoder's columns, whether or not they are read.
        left_out: the concepts whose scores an option keeps from being read.
        outputs: what may be the predictions, the likeliest first.
        scale, label_kind: as an option or the archive states them.
    """

    pairs: list[Pair]
    joint_columns: list[str]
    left_out: list[str]
    label: LabelFields | None
    task: TaskOutputs
    id_fields: IdFields
    where: list[tuple[RowFilter, Field]]
    carriers: dict[str, list[Field]]
    outputs: list[OutputFields]
    given: dict[Field, str]
    mask: MaskSource | None
    images: Field | None
    scale: Scale | None
    label_kind: str
    notes: ArchiveNotes

    @property
    def score_fields(self) -> list[Field]:
        return list(dict.fromkeys(pair.score.column.field for pair in self.pairs))

    @property
    def truth_fields(self) -> list[Field]:
        return list(dict.fromkeys(pair.truth.column.field for pair in self.pairs if pair.truth))


def find_roles(files: OpenFiles, *, need_labels: bool, with_joint: bool) -> Roles:
    options, notes = files.options, read_notes(files)

    def stated(option: str) -> str:
        value: str = getattr(options, option)
        is_overruled = value != "auto" or (option == "label_kind" and options.label)
        return value if is_overruled else notes.scalars.get(option, value)

    scale = None if stated("scale") == "auto" else resolve_scale(stated("scale"), np.zeros(1))
    carriers, given, mask = find_stated_extras(files), find_given(files), find_stated_mask(files)
    label = find_label(files, notes.lists.get("target_names"), stated("label_kind"))
    task = TaskOutputs(label)
    stated_outputs = find_stated_outputs(files, task)
    id_fields = find_id_fields(files)
    id_fields.group = find_group(files)
    sources = files.truth_first[::-1]
    where = [
        (rule, files.one_field(rule.column, sources, "--where")) for rule in options.conditions
    ]
    layout = find_layout(files, task, scale)
    pairs = layout.pairs + (layout.joint if with_joint else [])
    files.used.update(
        (*(pair.score.column.field for pair in pairs), *(field for _, field in where))
    )
    if label is None and need_labels:
        raise _no_label(files, pairs, task)
    outputs = [stated_outputs] if stated_outputs else []
    if not options.is_for_model:
        carriers |= find_named_extras(files, pairs[0].score.column.field)
        if label and not outputs:
            outputs = guess_outputs(
                files, task, layout.pairs, notes.lists.get("prediction_classes")
            )
    return Roles(
        pairs=pairs,
        joint_columns=[pair.name for pair in layout.joint],
        left_out=layout.left_out,
        label=label,
        task=task,
        id_fields=id_fields,
        where=where,
        carriers=carriers,
        outputs=outputs,
        given=given,
        mask=mask,
        images=find_images(files, id_fields.id),
        scale=scale,
        label_kind=stated("label_kind"),
        notes=notes,
    )


def _no_label(files: OpenFiles, pairs: Sequence[Pair], task: TaskOutputs) -> InputError:
    fields = [field for source in files.truth_first for field in files.free(source)]
    # The task's truth often lacks the affix that the concepts' truth has.
    odd = [pair.truth.column.field for pair in pairs if pair.truth and pair.truth.affix == "*"]
    fields = (odd if 2 * len(odd) < len(pairs) else []) + fields
    concepts = {loose(pair.name) for pair in pairs}

    def could_be_label(field: Field) -> bool:
        # "diagnosis_binary" is a label, unless there is a concept "diagnosis" to be a copy of.
        is_output = task.is_output(field.name) or any(
            meaning.role == "score" or (meaning.role == "hard" and loose(stem) in concepts)
            for stem, meaning, _ in interpretations(field.name)
        )
        if is_output or not field.is_column or {*words_of(field.name)} & {*SPLIT_WORDS}:
            return False
        return 1 < count_distinct(field.load()) <= max(2, field.shape[0] // 5)

    likely = [field.name for field in fields[:_COLUMNS_TO_OFFER] if could_be_label(field)]
    hint = f" It could be {quoted(likely)}." if likely else ""
    if any(source.lacks_header for source in files.truth_first):
        hint += " There is no header: if one column is the label, add a row that names them all."
    names = " or ".join(source.name for source in files.truth_first[::-1])
    return InputError(
        f"The task's label was not found in {names}.{hint}\n"
        "Name its column, key or file with --label."
    )
