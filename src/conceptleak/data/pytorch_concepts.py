"""The label head inside a pytorch-concepts model. That package is never imported."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit

from conceptleak.data import arrays, modules
from conceptleak.data.concept_data import ConceptData
from conceptleak.data.errors import InputError, quoted
from conceptleak.data.scales import to_probabilities
from conceptleak.data.schema import LEVEL_SEPARATOR
from conceptleak.data.types import Floats

_NEEDED = ("intermediate_concept_names", "task_names", "concept_annotations", "pgm")


def is_model(model: Any) -> bool:
    """Whether it is one of the package's whole models, of any class."""
    return modules.is_module(model) and hasattr(model, "concept_annotations")


def columns_of(model: Any) -> dict[str, list[str]]:
    """Our names for the columns of each of the model's concepts."""
    if lacking := [name for name in _NEEDED if not hasattr(model, name)]:
        raise InputError(
            f"This {type(model).__name__} has no {quoted(lacking)}. conceptleak reads a "
            "ConceptBottleneckModel or a ConceptEmbeddingModel of pytorch-concepts 1.0, and was "
            "checked against 1.0.0a7.\nUse collect_scores for other classes and for versions "
            "before 1.0, with step= if need be, and give the head as a function of the scores."
        )
    concepts = [model.concept_annotations.concept(one) for one in model.intermediate_concept_names]
    if continuous := [concept.name for concept in concepts if concept.type == "continuous"]:
        raise InputError(
            f"The concepts {quoted(continuous)} are continuous, and only binary or categorical "
            "ones are read from such a model. Use collect_scores with step=."
        )
    return {
        one.name: [f"{one.name}{LEVEL_SEPARATOR}{state}" for state in one.states]
        if one.cardinality > 1
        else [one.name]
        for one in concepts
    }


def embeddings_of(model: Any) -> dict[str, list[str]]:
    """The concepts that each variable of embeddings belongs to, in order."""
    variables, names = model.pgm.variables, set(model.intermediate_concept_names)
    return {
        twin: list(variable.members)
        for name, variable in variables.items()
        for twin in (f"{name}_embedding", name.replace("concepts", "embeddings", 1))
        if twin != name and twin in variables and set(variable.members) <= names
    }


def named(annotated: Any, name: str) -> Any:
    """One variable's columns, of the tensor that a query returned."""
    return annotated.tensor[:, annotated.annotations.concept_slices[name]]


@dataclass(frozen=True, eq=False)
class TaskHead:
    """Asks the model for one task's logits, with every concept and embedding given as evidence."""

    model: Any
    task: str

    @classmethod
    def of(cls, model: Any, data: ConceptData) -> TaskHead:
        """Of several tasks, the one whose predictions these rows hold."""
        wanted = [column for columns in columns_of(model).values() for column in columns]
        wanted += [f"{name} embedding" for part in embeddings_of(model).values() for name in part]
        if lacking := [name for name in wanted if name not in (*data.names, *data.extra)]:
            raise InputError(
                f"The head of this pytorch-concepts model reads {quoted(lacking)}, which the rows "
                "lack.\nCollect them with conceptleak.nn.collect_pytorch_concepts(model, loader)."
            )
        heads = [cls(model, task) for task in model.task_names]
        if len(heads) > 1:
            some = data.take(np.arange(min(len(data), 64)))
            heads = [head for head in heads if head._predicted(some)]
        if len(heads) != 1:
            raise InputError(
                f"The model's tasks are {quoted(model.task_names)}, and the rows' predictions do "
                "not show which is meant.\nCollect them with "
                "conceptleak.nn.collect_pytorch_concepts(model, loader, task=...)."
            )
        return heads[0]

    def _predicted(self, rows: ConceptData) -> bool:
        outputs = self(to_probabilities(rows.scores, rows.scale, rows.schema), rows)
        stored = rows.predictions
        if stored is None or stored.shape != outputs.shape:
            return False
        own = expit(outputs) if outputs.shape[1] == 1 else outputs
        return np.allclose(own, stored, atol=1e-3)

    def __call__(self, probabilities: Floats, rows: ConceptData) -> Floats:
        """(rows, classes) logits, or one column for two classes."""
        columns, variables = columns_of(self.model), self.model.pgm.variables
        position = {name: column for column, name in enumerate(rows.names)}
        evidence = {
            name: probabilities[:, [position[one] for own in part.members for one in columns[own]]]
            for name, part in variables.items()
            if set(part.members) <= set(columns)
        }
        for name, members in embeddings_of(self.model).items():
            values = np.hstack([rows.extra[f"{member} embedding"] for member in members])
            evidence[name] = values.reshape(len(values), *variables[name].shape)
        like = modules.like(self.model)
        with modules.evaluating(self.model):
            tensors = {name: like.new_tensor(values) for name, values in evidence.items()}
            output = self.model(query=[self.task], evidence=tensors)
        if self.task not in getattr(getattr(output.logits, "annotations", None), "labels", ()):
            raise InputError(
                f'The task "{self.task}" is continuous, so its head is not read from the model. '
                "Give the head as a function of the scores."
            )
        return arrays.to_numpy(named(output.logits, self.task))
