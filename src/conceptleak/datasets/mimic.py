"""MIMIC-IV (Johnson et al.): the tree paper's cohort of short, single ICU stays."""

from __future__ import annotations

import hashlib
import math

import numpy as np

from conceptleak.data.errors import InputError, Notice, quoted
from conceptleak.data.types import Ints
from conceptleak.datasets import cache, icu
from conceptleak.datasets.dataset import Dataset
from conceptleak.datasets.mimic_tables import COLUMNS, OPTIONAL_TABLE, worst_values
from conceptleak.datasets.sources import Publisher, data_folder
from conceptleak.io.atomic import PathLike

SOURCE = Publisher(
    name="mimic-iv",
    files=dict.fromkeys(f"{table}.csv.gz" for table in COLUMNS if table != OPTIONAL_TABLE),
    addresses=("https://physionet.org/content/mimiciv/",),
    folders=("mimic-iv", "mimiciv", "mimiciv/[0-9]*", "mimic-iv-[0-9]*", "mimic-iv-*demo*"),
)
_DEMO_SHA256 = {
    "hosp/patients": "59dcc6cd8450ddf03ad32cc7d76e41caa4c9633541715987f590c74835cf6fae",
    "hosp/admissions": "910b9f160ffdf1e08ea673585393f347c773ccc87d66875c627584a903ae8493",
    "hosp/labevents": "d51a4cf1ea63245abe7d544b0d50a928e9ee2ec5eb9a5ce85500aed0bd6c6dfc",
    "icu/icustays": "e05e81aa52a3022e522b6832a898101a69b84e64c17bb344d819e458d5bc21b3",
    "icu/chartevents": "90f096ad3db847ed1aaec073f8d86053c51fea7b616d3b046410e030f083d560",
    "icu/inputevents": "69597dca47e554e16645ca505167e9f39b07c1724e915ba54ccfb40f5fa0078a",
    "icu/outputevents": "3bcf68adaa11070d6c24e13d4bfaaf718606cd33b0df7f28e0de240c357a869e",
    "icu/procedureevents": "37454f286dc1eee6cef666b4fdf91452eb8bea6bfc3cf98d4ad179ebb4a741fa",
}
DEMO = Publisher(
    name="mimic-iv-demo",
    files={f"{table}.csv.gz": f"sha256:{checksum}" for table, checksum in _DEMO_SHA256.items()},
    addresses=("https://physionet.org/files/mimic-iv-demo/2.2/",),
    folders=("mimic-iv-demo", "mimic-iv-demo/[0-9]*", "mimic-iv-*demo*"),
)
_VERSION = 1
_DEALING_ORDER = np.array([0, 2, 0, 1, 0])  # of five stays, three train, one validates, one tests
_FEWEST_TO_TRAIN_ON = 500


def load(
    data: PathLike | None = None,
    *,
    features: icu.Features = "sofa",
    max_hours: float = 48,
    demo: bool = False,
    max_rows: int | None = None,
) -> Dataset:
    """Adults of 18 to 90 with one ICU stay, of at most `max_hours`. The label is hospital death."""
    if not isinstance(max_hours, int | float) or math.isnan(max_hours) or max_hours <= 0:
        raise InputError(f"max_hours is {max_hours!r}. Pass a positive number, or inf for all.")
    if not demo and data_folder(data) is None:
        raise InputError(
            f"MIMIC-IV needs credentials, so it cannot be downloaded for you.\n"
            f"Get {quoted(SOURCE.files, most=8)} from {SOURCE.addresses[0]} and name their "
            "folder with --data. The option demo=true downloads the open 100-patient demo."
        )
    source = DEMO if demo else SOURCE
    folder = source.locate(data, [f"{table}.csv*" for table in COLUMNS])
    spellings = {table: [folder / f"{table}.csv{end}" for end in (".gz", "")] for table in COLUMNS}
    if not any(path.is_file() for path in spellings[OPTIONAL_TABLE]):
        del spellings[OPTIONAL_TABLE]
    files = {table: source.find(*paths) for table, paths in spellings.items()}

    key = cache.fingerprint(files.values(), _VERSION, float(max_hours))
    stays = cache.cached(SOURCE.name, key, lambda: worst_values(files, max_hours))
    notices = []
    if stays.pop("from_procedures"):
        message = "chartevents names no ventilator or device, so procedureevents gave ventilation."
        notices.append(Notice("ventilation_from_procedures", message))
    if len(stays["id"]) < _FEWEST_TO_TRAIN_ON:
        message = f"The cohort in {folder.name} has {len(stays['id'])} stays: too few to train on."
        notices.append(Notice("small_cohort", message))
    stays["split"] = _deal(stays["id"], stays["died"])
    return icu.mortality_task(
        SOURCE.name, stays, features=features, max_rows=max_rows, notices=notices
    )


def _deal(ids: Ints, died: Ints) -> Ints:
    """Each stay's split: the same on every machine, and with the same mortality in each."""
    shuffled = np.argsort([hashlib.sha256(b"%d" % stay).hexdigest() for stay in ids.tolist()])
    split = np.empty(len(ids), dtype=np.int64)
    for outcome in (0, 1):
        rows = shuffled[died[shuffled] == outcome]
        split[rows] = np.resize(_DEALING_ORDER, len(rows))
    return split
