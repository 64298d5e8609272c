"""The data sets by name."""

from __future__ import annotations

from importlib import import_module
from typing import Any, Literal, get_args, get_origin, get_type_hints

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
    hints = get_type_hints(loader)
    known = list(hints)[1:-1]  # all but `data` and what it returns
    for option, value in options.items():
        if option not in known:
            raise InputError(f'{name} has no option "{option}". It takes {quoted(known)}.')
        if get_origin(hints[option]) is Literal and value not in get_args(hints[option]):
            choices = quoted(get_args(hints[option]))
            raise InputError(f'{option} is "{value}". Use one of {choices}.')
    dataset: Dataset = loader(data, **options)
    return dataset
