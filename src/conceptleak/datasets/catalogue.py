"""The data sets by name."""

from __future__ import annotations

import inspect
from importlib import import_module
from typing import Any

from conceptleak.data.errors import InputError, quoted
from conceptleak.datasets.dataset import Dataset
from conceptleak.io.atomic import PathLike

_LOADERS = {
    "morpho-mnist": "morpho_mnist",
    "cub": "cub",
    "physionet-2012": "physionet",
    "mimic-iv": "mimic",
}
NAMES = tuple(_LOADERS)


def load(name: str, data: PathLike | None = None, **options: Any) -> Dataset:
    """Build one of the papers' data sets from its publisher's files.

    Args:
        name: One of `NAMES`.
        data: The data set's own folder, or a folder of such folders. The default is
            $CONCEPTLEAK_DATA; without that, open data is downloaded and cached.
        **options: `max_rows` keeps at most so many rows of each split, for a quick trial.
            The rest differ by data set; see docs/datasets.md.

    Examples:
        >>> import conceptleak as cl
        >>> cl.datasets.NAMES
        ('morpho-mnist', 'cub', 'physionet-2012', 'mimic-iv')
        >>> birds = cl.datasets.load("cub", "~/data", concepts=45)  # doctest: +SKIP
    """
    if name not in _LOADERS:
        raise InputError(f'There is no data set "{name}". Use one of {quoted(NAMES)}.')
    loader = import_module(f"conceptleak.datasets.{_LOADERS[name]}").load
    known = list(inspect.signature(loader).parameters)[1:]
    unknown = [option for option in options if option not in known]
    if unknown:
        raise InputError(f"{name} has no option {quoted(unknown)}. It takes {quoted(known)}.")
    dataset: Dataset = loader(data, **options)
    return dataset
