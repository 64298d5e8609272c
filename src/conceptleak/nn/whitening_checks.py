"""Whether a layer's channels are pure: the three usual checks, and a probe of whole maps."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from conceptleak.data import arrays
from conceptleak.data.errors import InputError
from conceptleak.data.progress import track
from conceptleak.data.types import Array, Floats
from conceptleak.nn.schedule import check_count
from conceptleak.nn.seeding import seeded
from conceptleak.nn.whitening import Activation, ConceptWhitening, check_activation, summarise, tap
from conceptleak.stats import metrics

_BATCH_ROWS = 128
_PROBE_RATE = 5e-3
_HELD_OUT_SHARE = 0.25


@dataclass(frozen=True, eq=False)
class WhiteningChecks:
    """The checks of Chen, Bei and Rudin. Each sees a channel only through a summary.

    Attributes:
        correlation: (channels, channels), with every position of every map as an observation.
            It should be near 0 off the diagonal; a constant channel counts as uncorrelated.
        auc: For each concept j, how well channel j's activation tells its examples from the
            other concepts' (from all other rows, where there are none). It should be near 1.
        similarity: (concepts, concepts), the absolute cosine between the concepts' mean
            directions. Lower is better off the diagonal.
    """

    correlation: Floats
    auc: Floats
    similarity: Floats


@dataclass(frozen=True, eq=False)
class MapProbe:
    """How well each concept can be read from each channel's whole map, on held-out rows.

    Attributes:
        accuracy: (channels, concepts).
        auc: (channels, concepts); 0.5 where the channel says nothing of the concept.
        majority: For each concept, the accuracy of always giving its commoner value.
    """

    accuracy: Floats
    auc: Floats
    majority: Floats


def check_whitening(
    model: nn.Module,
    layer: nn.Module,
    inputs: Any,
    concepts: Any,
    *,
    activation: Activation | None = None,
) -> WhiteningChecks:
    """Run the three checks on rows that the model has not seen.

    Args:
        layer: A part of `model`: a ConceptWhitening, or the batch normalisation of a twin.
        inputs: An array or tensor of the model's inputs.
        concepts: (rows, concepts) zeros and ones; column j belongs to channel j.
        activation: By default the layer's own, or `pool_max` if it has none.

    Example:
        >>> import torch, conceptleak as cl
        >>> x, layer = torch.randn(64, 4), cl.nn.ConceptWhitening(4)
        >>> cl.nn.check_whitening(layer, layer, x, x[:, :2] > 0).auc.tolist()
        [1.0, 1.0]
    """
    if activation is None:
        activation = layer.activation if isinstance(layer, ConceptWhitening) else "pool_max"
    check_activation(activation)
    maps, truth = _maps_and_truth(model, layer, inputs, concepts)
    if truth.shape[1] > maps.shape[1]:
        raise InputError(
            f"There are {truth.shape[1]} concepts for {maps.shape[1]} channels. "
            "Pass only the concepts that were aligned, in the order of their channels."
        )
    observations = maps.movedim(1, -1).reshape(-1, maps.shape[1]).double()
    activations = summarise(maps, activation).numpy()
    directions = nn.functional.normalize(summarise(maps, "mean").double())
    centres = nn.functional.normalize(torch.from_numpy(truth.T.astype(np.float64)) @ directions)

    auc = []
    for concept, present in enumerate(truth.T):
        rows = truth.any(axis=1)
        if present[rows].all():
            rows = np.ones_like(rows)
        auc.append(metrics.auc(activations[rows, concept], present[rows]))
    return WhiteningChecks(
        correlation=torch.atleast_2d(observations.T.corrcoef()).nan_to_num().numpy(),
        auc=np.array(auc),
        similarity=(centres @ centres.T).abs().numpy(),
    )


def probe_maps(
    model: nn.Module,
    layer: nn.Module,
    inputs: Any,
    concepts: Any,
    *,
    epochs: int = 15,
    random_state: int = 0,
) -> MapProbe:
    """Train a small network to read every concept from one channel, for each channel in turn.

    The layers after `layer` see whole maps, so this shows what they could read. The probe is
    that of Mahinpei et al.: convolutions of 16 and 32 filters, then a linear layer. It learns
    from three quarters of the rows and is scored on the rest. `concepts` may include ones that
    no channel was aligned with.

    Example:
        >>> import torch, conceptleak as cl
        >>> x, layer = torch.randn(200, 4), cl.nn.ConceptWhitening(4)
        >>> cl.nn.probe_maps(layer, layer, x, x[:, :2] > 0, epochs=1).auc.shape
        (4, 2)
    """
    check_count("epochs", epochs, 1)
    maps, truth = _maps_and_truth(model, layer, inputs, concepts)
    if maps.ndim == 2:
        maps = maps[:, :, None, None]
    order = np.random.default_rng(random_state).permutation(len(maps))
    held_out, training = np.split(order, [round(_HELD_OUT_SHARE * len(order))])
    for rows in (held_out, training):
        _check_both_values(truth[rows], "a random part of the rows")

    accuracy, auc = [], []
    targets = torch.from_numpy(truth[training]).float()
    for channel in track(range(maps.shape[1]), "Probing channels"):
        channel_maps = maps[:, channel : channel + 1]
        known = channel_maps[training]
        channel_maps = (channel_maps - known.mean()) / known.std().clamp(min=1e-12)
        with seeded(random_state):
            probe = _fit_probe(channel_maps[training], targets, epochs)
        with torch.no_grad():
            logits = torch.cat(
                [probe(batch) for batch in channel_maps[held_out].split(_BATCH_ROWS)]
            ).numpy()
        accuracy.append(((logits > 0) == truth[held_out]).mean(axis=0))
        auc.append([metrics.auc(*pair) for pair in zip(logits.T, truth[held_out].T, strict=True)])
    prevalence = truth[held_out].mean(axis=0)
    return MapProbe(np.array(accuracy), np.array(auc), np.maximum(prevalence, 1 - prevalence))


@torch.enable_grad()
def _fit_probe(maps: Tensor, targets: Tensor, epochs: int) -> nn.Module:
    probe = nn.Sequential(
        nn.Conv2d(1, 16, 3, padding=1),
        nn.ReLU(),
        nn.Conv2d(16, 32, 3, padding=1),
        nn.ReLU(),
        nn.Flatten(),
        nn.Linear(32 * maps[0].numel(), targets.shape[1]),
    )
    batches = [b for _ in range(epochs) for b in torch.randperm(len(maps)).split(_BATCH_ROWS)]
    optimiser = torch.optim.Adam(probe.parameters(), _PROBE_RATE)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, len(batches))
    for rows in batches:
        optimiser.zero_grad()
        nn.functional.binary_cross_entropy_with_logits(probe(maps[rows]), targets[rows]).backward()
        optimiser.step()
        schedule.step()
    return probe


def _maps_and_truth(
    model: nn.Module, layer: nn.Module, inputs: Any, concepts: Any
) -> tuple[Tensor, Array]:
    matrix = arrays.as_matrix(concepts, "concepts")
    truth = arrays.check_truth(matrix, arrays.column_names(concepts))
    if len(truth) != len(inputs):
        raise InputError(
            f"There are {len(inputs):,} inputs, but concepts has {len(truth):,} rows. "
            "Pass the true concepts of the same rows."
        )
    _check_both_values(truth, "the rows")
    batches = torch.as_tensor(inputs).split(_BATCH_ROWS)
    maps = torch.cat([tap(model, layer, batch)[1].float().cpu() for batch in batches])
    if maps.ndim not in (2, 4) or not maps.isfinite().all():
        raise InputError(
            f"The layer gave shape {tuple(maps.shape)}, with {int((~maps.isfinite()).sum()):,} "
            "values that are not finite. It must give finite (rows, channels) or "
            "(rows, channels, height, width)."
        )
    return maps, truth


def _check_both_values(truth: Array, where: str) -> None:
    constant = np.flatnonzero(truth.all(axis=0) | ~truth.any(axis=0))
    if len(constant):
        raise InputError(
            f"concepts, column index {constant[0]}: it has one value throughout {where}. "
            "Pass more rows with and without the concept."
        )
