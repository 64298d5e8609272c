import io
import tarfile

import numpy as np
import pandas as pd


def write_tar(path, files):
    with tarfile.open(path, "w:gz") as tar:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))


def measurements(dataset):
    """A table's features in their own units, by id, with NaN where they were missing."""
    splits, scaling = dataset.splits.values(), dataset.details["scaling"]
    table = pd.DataFrame(
        np.concatenate([split.inputs for split in splits]) * scaling["scale"] + scaling["mean"],
        index=np.concatenate([split.ids for split in splits]),
        columns=list(dataset.features),
    )
    for flag in table.filter(like="_missing"):
        table.loc[table.pop(flag) > 0.5, flag.removesuffix("_missing")] = np.nan
    return table
