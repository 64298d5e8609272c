"""Gives each field of the opened files its role. What an option names is claimed first."""

from __future__ import annotations

from conceptleak.data.errors import InputError
from conceptleak.data.schema import JOINT_PREFIX, LEVEL_SEPARATOR
from conceptleak.io.name_roles import DESCRIBING_KEYS, METADATA_PREFIX
from conceptleak.io.predictions import pairing, side_fields
from conceptleak.io.predictions.columns import Task
from conceptleak.io.predictions.concepts import find_scores, pick_for_model
from conceptleak.io.predictions.masks import find_mask
from conceptleak.io.predictions.outputs import named_outputs, stated_outputs
from conceptleak.io.refusals import OptionError
from conceptleak.io.tables.cells import text_of, texts_of
from conceptleak.io.tables.ids import find_group, find_id
from conceptleak.io.tables.labels import find_label, no_label
from conceptleak.io.tables.open_files import OpenFiles
from conceptleak.io.tables.rows import Rows


class Roles:
    """Which fields hold what. No array of scores or truth has been loaded yet.

    Attributes:
        notes: the keys with which an archive describes itself, each as a list of texts.
        joint: the names of a second encoder's columns, whether or not they are read.
    """

    def __init__(self, files: OpenFiles, *, need_labels: bool, with_joint: bool) -> None:
        options, self.notes = files.options, _archive_notes(files)
        self.metadata = files.prefixed(METADATA_PREFIX)
        for reference in options.metadata:
            self.metadata |= files.claim("metadata", reference, files.sources)
        self.extras = side_fields.stated_extras(files)
        self.given = side_fields.find_given(files, self.metadata)
        self.mask, self.group = find_mask(files), find_group(files)
        self.label = find_label(files, self.notes.get("target_names"))
        stored = self.notes.get("prediction_classes", [])
        self.task = task = Task(self.label, list(map(text_of, options.model_classes or stored)))
        self.outputs = stated_outputs(files, task)
        ids = find_id(files)

        self.concepts = concepts = find_scores(files, task)
        if options.columns is not None:
            pick_for_model(concepts, options.columns, files)
        self.rows = Rows(files, concepts.first.field.shape[0], ids)
        pairing.find_truths(files, concepts, task)
        odd = [] if options.is_for_model else pairing.odd_truths(concepts, files)
        if self.label is None and need_labels:
            raise no_label(files, odd, concepts.scores)
        if odd and self.label:
            raise OptionError(
                f"The {odd[0]} has a score, but lacks the affix of the other true concepts.",
                "If it is a concept, name it as they are. If it is another task, --ignore it.",
                ignore=odd[0].name,
            )
        self.joint = [] if options.is_for_model else self._leave_concepts_out(files, with_joint)
        if not self.outputs and (self.label or options.model_classes):
            self.outputs = named_outputs(files, task, concepts)
        if not options.is_for_model:
            pairing.check_halves(files, concepts)
        self.extras |= side_fields.named_extras(files, concepts.first.field, len(concepts.scores))

    def _leave_concepts_out(self, files: OpenFiles, with_joint: bool) -> list[str]:
        concepts = self.concepts
        names = [name for name in concepts.scores if not name.startswith(JOINT_PREFIX)]
        kept = [name for name in names if not files.ignores(name)]
        kept = [name for name in kept if not files.ignores(name.partition(LEVEL_SEPARATOR)[0])]
        if concepts.truths and not files.options.keeps_unknown:
            kept = [name for name in kept if concepts.truth_of(name)]
        if not kept:
            raise InputError("--ignore leaves no concept to read.")
        concepts.left_out += sorted({*names} - {*kept})
        joint = [JOINT_PREFIX + name for name in kept if JOINT_PREFIX + name in concepts.scores]
        concepts.scores = {name: concepts.scores[name] for name in kept + joint * with_joint}
        return joint


def _archive_notes(files: OpenFiles) -> dict[str, list[str]]:
    """What they say of the truth or the labels does not hold for those that an option names."""
    options, notes = files.options, {}
    for name, field in files.main.fields.items():
        is_word = name in ("scale", "label_kind", "kind") and not field.shape
        is_list = name in DESCRIBING_KEYS and field.is_column and files.main.noun != "column"
        if is_word or is_list or name == "exact_truth":
            files.used.add(field)
            notes[name] = texts_of(field.load().reshape(-1)).tolist()
    has_other_truth = files.truths or options.concepts
    is_stale = {
        "exact_truth": has_other_truth or {*notes.get("exact_truth", ())} - {"1", "True"},
        "concept_kinds": has_other_truth or options.is_for_model,
        "label_kind": options.label or options.label_kind != "auto",
        "scale": options.scale != "auto" or not notes.get("scale", [""])[0].isalpha(),
    }
    return {name: texts for name, texts in notes.items() if not is_stale.get(name)}
