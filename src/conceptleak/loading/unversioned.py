"""The migration of pickles that name our classes, as the first two releases wrote them.

Each object's state becomes version 1 of its stored format, which today's readers then open. So
this file states how those releases laid out their classes, and depends on none of today's layouts.
"""

from __future__ import annotations

import copy
import json
from functools import partial
from typing import Any

from conceptleak.data import arrays
from conceptleak.data.errors import InputError, require
from conceptleak.data.types import Array, Json
from conceptleak.data.version import __version__
from conceptleak.findings import codec, migrations
from conceptleak.findings.codec import Finding
from conceptleak.io.formats.stand_ins import Inert
from conceptleak.loading import restoring

_KINDS = {name: kind for kind, name in restoring.RESULTS.items()} | {"TargetAudit": "audit"}
# Plain records that users may hold alone, by their places then and now. Findings need no entry
# unless they have moved.
_RECORDS = {
    "data.derived.DerivedConcept": "data.derived.DerivedConcept",
    "data.errors.Notice": "data.errors.Notice",
    "data.head.LinearHead": "data.head.LinearHead",
    "datasets.dataset.Dataset": "datasets.Dataset",
    "datasets.dataset.Split": "datasets.Split",
    "datasets.worlds.World": "datasets.World",
    "mixed.evaluation.Metrics": "findings.evaluation.Performance",
    "mixed.evaluation.PathEvaluation": "findings.evaluation.PathEvaluation",
    "mixed.explanation.Explanation": "mixed.explanation.Explanation",
    "mixed.explanation.Rule": "mixed.explanation.Rule",
    "nn.metrics.Metrics": "nn.metrics.TaskMetrics",
    "nn.metrics.TaskMetrics": "nn.metrics.TaskMetrics",
    "workflows.control.Comparison": "findings.control.AgainstRandom",
    "workflows.frontier.FrontierPoint": "findings.evaluation.FrontierPoint",
    "workflows.proposal.Proposal": "findings.refinement.Proposal",
    "workflows.train_settings.Settings": "training.settings.TrainingSettings",
}
_VERSIONED = "data.pickling.restore"


class Pickled(Inert):
    """An object as a pickle holds it. Its deep copy is today's object, if its class is known."""

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        place = self.qualified.partition(".")[2]
        if not is_migrated(self.qualified):
            raise untrusted(self.qualified)
        if place == _VERSIONED:
            return restoring.restored(*copy.deepcopy(self.state, memo))
        if place == "workflows.train.TrainingRun":
            return _first_run(self.state, memo)
        place = _RECORDS.get(place, place)
        if (name := place.rpartition(".")[2]) in _KINDS:
            return restoring.result({"format_version": 1, "kind": _KINDS[name]} | _plain(self))
        if name in _MIGRATIONS:
            return _MIGRATIONS[name](self.state, memo)
        if place.startswith("findings.") and issubclass(kind := restoring.ours(place), Finding):
            return codec.decode(_plain(self), kind)
        if place not in _RECORDS.values():
            raise InputError(
                f"it holds a private part, {self.qualified[:100]}, without its model or result.\n"
                "Open it with pickle itself."
            )
        kind = restoring.ours(place)
        return kind(**copy.deepcopy(restoring.known_fields(kind, self.state), memo))


def untrusted(qualified: str) -> InputError:
    return InputError(
        f"it holds a {qualified[:100]}, and building that could run code.\n"
        "If you trust the file, open it with conceptleak.load(path, trusted=True)."
    )


def stand_in(qualified: str) -> Any:
    """What a pickle gets for a class or a function that it names."""
    return _CALLS.get(qualified) or type("Pickled", (Pickled,), {"qualified": qualified})


def is_migrated(qualified: str) -> bool:
    """Whether a name needs a stand-in even in a trusted file. Networks and runs do not."""
    package, _, place = qualified.partition(".")
    is_known = place in _RECORDS or place.rpartition(".")[2] in _MIGRATIONS
    return package == "conceptleak" and (is_known or not place.startswith(("nn.", "training.")))


def pickled(qualified: str, state: Any) -> Pickled:
    made: Pickled = type("Pickled", (Pickled,), {"qualified": qualified})()
    made.state = state
    return made


# The functions of ours that a pickle may call.
_CALLS: dict[str, Any] = {
    f"conceptleak.{_VERSIONED}": lambda *parts: pickled(f"conceptleak.{_VERSIONED}", parts),
    "conceptleak.findings.frozen._rebuild": lambda kind, values: pickled(kind.qualified, values),
    "conceptleak.findings.frozen._FrozenDict": lambda items: items,
    "conceptleak.findings.frozen._FrozenList": lambda items: items,
    "conceptleak.workflows.audit_result.Record": dict,
}


def _state(value: Any) -> Json:
    """An object's attributes, whether it was built or only read."""
    return (value.state or {}) if isinstance(value, Inert) else vars(value)


def _class_of(value: Any) -> str:
    kind = type(value)
    return value.qualified if isinstance(value, Inert) else f"{kind.__module__}.{kind.__name__}"


def _plain(value: Any) -> Any:
    """As JSON would hold it. Cached properties stay in, and readers ignore them."""
    if isinstance(value, Inert):
        value = _state(value)
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return codec.encode(value)


def _schema(schema: Any) -> Json:
    return migrations.with_concept_kinds(_plain(schema))


def _data(state: Json, memo: dict[int, Any]) -> Any:
    typed: Json = {"schema": _schema(state["schema"])}
    typed |= {name: _plain(state.get(name, ())) for name in ("notices", "derived")}
    plain = copy.deepcopy({name: part for name, part in state.items() if name not in typed}, memo)
    plain.setdefault("is_scale_stated", bool(state["source"].get("scale_stated")))
    return restoring.data(**typed, **plain)


def _estimator(state: Json, memo: dict[int, Any]) -> Any:
    own = {name: part for name, part in state.items() if name != "_model" and name[-1] != "_"}
    attributes = copy.deepcopy(own, memo)
    if "_model" not in state:
        return restoring.estimator(attributes)
    tree = _state(state["_model"])
    content = _plain({name: part for name, part in tree.items() if name != "classes"})
    schema = content["hard"]["schema"]
    joint = [f"joint:{name}" for name in schema["names"] if content["encoders"][1:]]
    content |= {
        "format_version": 1,
        "kind": "model",
        # The parameters and the classes may be more than JSON can hold, and follow as they are.
        "parameters": restoring.estimator({}).get_params(),
        "classes": list(range(len(tree["classes"]))),
        "class_type": "int64",
        "names": schema["names"],
        "concepts": schema["concepts"],
        "input_columns": content["input_order"] or schema["names"] + joint,
        "hard_tree": content["hard"]["tree"],
        "subtrees": content["forest"],
    }
    return restoring.estimator(attributes, model=content, classes=copy.deepcopy(tree["classes"]))


def _whole(state: Json, memo: dict[int, Any]) -> Any:
    return restoring.whole(**copy.deepcopy(state, memo))


def _rendering(state: Json, memo: dict[int, Any]) -> Any:
    """At first `compare` gave one too, and a rendering held its result as plain data."""
    if "_result" in state:
        images = copy.deepcopy(state["_images"], memo)
        return restoring.rendering(copy.deepcopy(state["_result"], memo), images and str(images))
    shown = restoring.result({"format_version": 1} | _plain(state["_content"]))
    return shown if shown.kind == "comparison" else restoring.rendering(shown)


def _first_run(state: Json, memo: dict[int, Any]) -> Any:
    """The first release's `TrainingRun`, which could not yet predict under corrections."""
    parts = copy.deepcopy(state, memo)
    predict = partial(restoring.ours("training.plain:_predict"), parts["head"], parts["scores"])
    return restoring.ours("training.trained:TrainingRun")(**parts, predict_corrected=predict)


def _encoder(state: Json, _memo: dict[int, Any]) -> Any:
    module, family = state["module"], None
    parts = _state(module)["_modules"]
    if "family" in parts:
        name = _class_of(parts["family"]).split(".")[-2]
        family = {"name": name, "n_classes": _state(parts["family"])["n_classes"]}
    header = {
        "format_version": 1,
        "kind": "encoder",
        "package_version": __version__,
        "architecture": _architecture(parts["network"] if family else module),
        "schema": _schema(state["schema"]),
        "inputs": _plain(state.get("inputs") or state["_spec"]),
        "family": family,
    }
    safetensors = require("safetensors.numpy", extra="torch", purpose="A trained encoder")
    file = safetensors.save(_weights(module), {"conceptleak": json.dumps(header)})
    return restoring.encoder(file, str(state["path"]), _plain(state["_reading"]))


def _weights(module: Any, prefix: str = "") -> dict[str, Array]:
    """What a torch module's `state_dict` would give."""
    state = _state(module)
    weights = {
        prefix + name: arrays.to_numpy(tensor).copy()
        for name, tensor in (state["_parameters"] | state["_buffers"]).items()
        if tensor is not None and name not in state["_non_persistent_buffers_set"]
    }
    for name, part in state["_modules"].items():
        weights |= {} if part is None else _weights(part, f"{prefix}{name}.")
    return weights


def _architecture(network: Any) -> Json:
    state = _state(network)
    parts = state["_modules"]
    if "trunk" in parts:
        trunk = _state(parts["trunk"])
        config = _configuration(_state(trunk["_modules"]["network"])["config"])
        stored = {"config": config, "preparation": _plain(trunk["preparation"])}
        return _architecture(parts["top"]) | {"kind": "backbone", "trunk": stored}
    n_outputs = _state(parts["output"])["out_features"]
    if "shape" in state:
        channels, size, _ = state["shape"]
        return {"kind": "lenet", "n_outputs": n_outputs, "channels": channels, "size": size}
    layers = [_state(layer) for layer in _state(parts["body"])["_modules"].values()]
    return {
        "kind": "mlp",
        "n_inputs": len(state["_buffers"]["centre"]),
        "n_outputs": n_outputs,
        "hidden": [layer["out_features"] for layer in layers if "out_features" in layer],
        "dropout": next((layer["p"] for layer in layers if "p" in layer), 0.0),
    }


def _configuration(config: Any) -> Json:
    """What transformers' `to_dict` would give. The type of model is its class's, not its own."""
    purpose = "A pretrained backbone"
    auto = require("transformers.models.auto.configuration_auto", extra="torch", purpose=purpose)
    name = _class_of(config).rpartition(".")[2]
    kept = {
        key: value
        for key, value in _state(config).items()
        if not key.startswith("_") and key not in ("id2label", "label2id", "dtype", "torch_dtype")
    }
    return kept | {"model_type": auto.config_class_to_model_type(name)}


def _trace(state: Json, memo: dict[int, Any]) -> Any:
    """No path was admitted then."""
    parts = copy.deepcopy(state, memo)
    uses_head = parts["changed_by_leakage"] & False
    return restoring.ours("mixed.explanation:Trace")(**{"uses_head": uses_head} | parts)


_MIGRATIONS = {
    "ConceptData": _data,
    "ConceptSchema": lambda state, _: codec.decode(
        _schema(state), restoring.ours("data.schema.ConceptSchema")
    ),
    "MixedCBM": _whole,
    "MixedTreeClassifier": _estimator,
    "Rendering": _rendering,
    "Trace": _trace,
    "TrainedEncoder": _encoder,
}
