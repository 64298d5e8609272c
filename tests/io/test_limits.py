"""Files past the limits are refused before their content is allocated."""

import gzip
import json
import pickle
import struct
import tracemalloc
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from conceptleak.io import limits
from tests.io.sample import FORMATS, N, frame, read, refusal, save, save_npz, save_text, saved_as


def cheap_refusal(path):
    tracemalloc.start()
    try:
        message = refusal(path)
        assert tracemalloc.get_traced_memory()[1] < 20e6
    finally:
        tracemalloc.stop()
    return message


@pytest.mark.parametrize(
    ("shape", "cause"),
    [
        ((10**9, 3), "1,000,000,000 rows, and the limit is 50,000,000"),
        ((10**7, 10**4), "values, and the limit is"),
        ((10**7, 10), "cut short"),
    ],
)
def test_a_header_that_promises_too_much(shape, cause):
    with Path("p.npy").open("wb") as file:
        header = {"descr": "<f4", "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(file, header)
    with zipfile.ZipFile("p.npz", "w") as archive:
        archive.write("p.npy", "logits.npy")
    header = json.dumps({"logits": {"dtype": "F32", "shape": shape, "data_offsets": [0, 0]}})
    Path("p.safetensors").write_bytes(struct.pack("<Q", len(header)) + header.encode())
    for path in ("p.npy", "p.npz"):
        assert cause in cheap_refusal(path)
    assert "damaged" in cheap_refusal("p.safetensors")


def test_more_concepts_than_any_model_has():
    np.save("p.npy", np.zeros((3, 20_001)))
    assert "transposed?), and the limit is 20,000" in cheap_refusal("p.npy")


def test_a_small_pickle_that_stands_for_a_huge_array():
    Path("p.pkl").write_bytes(pickle.dumps({"logits": [[[[0.5] * 999] * 999] * 999] * 999}))
    assert "996,005,996,001 values" in cheap_refusal("p.pkl")
    Path("p.pkl").write_bytes(b"\x80\x04\x8e" + struct.pack("<Q", 2**40))
    assert "cut short" in cheap_refusal("p.pkl")


def test_compressed_files_that_unpack_too_far(monkeypatch):
    monkeypatch.setattr(limits, "SMALL_UNPACKED_BYTES", 2**20)
    zeros = np.zeros((10**6, 4))
    Path("p.csv.gz").write_bytes(gzip.compress(b"0,0\n" * 10**7, compresslevel=6))
    np.savez_compressed("p.npz", logits=zeros)
    table = pd.DataFrame({"mass_logit": zeros[:, 0]})
    table.to_parquet("p.parquet", compression="zstd", use_dictionary=False)
    table.to_feather("p.feather", compression="zstd")
    for path in ("p.csv.gz", "p.npz", "p.parquet", "p.feather"):
        assert "unpacks to more than" in cheap_refusal(path)


@pytest.mark.parametrize("suffix", FORMATS)
@pytest.mark.parametrize(("limit", "count"), [("MAX_ROWS", N), ("MAX_CONCEPTS", 3)])
def test_every_format_keeps_to_the_limits(monkeypatch, suffix, limit, count):
    path = Path(f"p.{suffix}")
    path.write_bytes(saved_as(suffix))
    monkeypatch.setattr(limits, limit, count)
    assert len(read(path)) == N
    monkeypatch.setattr(limits, limit, count - 1)
    assert f"the limit is {count - 1}" in refusal(path)


def test_classes_lines_and_memory(monkeypatch):
    monkeypatch.setattr(limits, "MAX_CLASSES", 4)
    assert "5 classes" in refusal(save(frame(label=np.arange(N) % 5)))
    monkeypatch.setattr(limits, "MAX_LINE_BYTES", 1000)
    assert "in a line" in refusal(save_text("a," * 1000))
    monkeypatch.setattr(limits, "_memory_bytes", lambda: 500)
    assert "of memory" in refusal(save_npz())


def test_thousands_of_concepts_are_ordinary():
    names = [f"k{j}" for j in range(2000)]
    header = ",".join(f"{name}_true,{name}_logit" for name in names)
    assert read(save_text(f"label,{header}\n" + f"0{',1,2.5' * 2000}\n" * 3)).names == names
