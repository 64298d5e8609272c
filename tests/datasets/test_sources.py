import hashlib
import os
import subprocess
import sys
import tarfile
from dataclasses import replace

import numpy as np
import pytest

import conceptleak as cl
from conceptleak.datasets import cache as caching
from conceptleak.datasets import mnist
from conceptleak.datasets.dataset import first_rows
from conceptleak.datasets.sources import Publisher, unpack
from tests.datasets.helper import write_tar

CONTENT = b"the published bytes"


@pytest.fixture
def published(tmp_path):
    (tmp_path / "site").mkdir()
    (tmp_path / "site" / "a.bin").write_bytes(CONTENT)
    return tmp_path / "site"


def source(*addresses, content=CONTENT):
    checksum = f"sha256:{hashlib.sha256(content).hexdigest()}" if content else None
    return Publisher("toy", {"a.bin": checksum}, addresses, ["toy"])


def test_mnist_is_downloaded_once_and_matches_its_checksums(real_data, cache, serve, monkeypatch):
    server = serve(real_data / "mnist")
    monkeypatch.setattr(mnist, "SOURCE", replace(mnist.SOURCE, addresses=[server.url]))
    for _ in range(2):
        assert mnist.read_mnist()[1][1][:4].tolist() == [7, 2, 1, 0]
    assert len(server.requests) == 4


def test_the_next_mirror_is_tried(published, cache, serve):
    url = serve(published).url
    folder = source(url + "gone/", url).locate(None, ["a.bin"])
    assert (folder / "a.bin").read_bytes() == CONTENT


@pytest.mark.parametrize(
    ("below", "content", "breaks_off", "cause"),
    [
        ("gone/", CONTENT, False, "404"),
        ("", b"other", False, "does not match"),
        ("", None, True, "Connection broken"),
    ],
)
def test_a_failed_download_leaves_nothing_and_says_what_to_put_where(
    published, cache, serve, below, content, breaks_off, cause
):
    with pytest.raises(cl.InputError, match=cause) as caught:
        source(serve(published, breaks_off).url + below, content=content).download()
    assert f'Put "a.bin" in {cache / "downloads" / "toy"}' in str(caught.value)
    assert not [path for path in cache.rglob("*") if path.is_file()]


def test_a_data_folder_is_the_sets_own_or_holds_it(tmp_path, cache, monkeypatch):
    own, toy = tmp_path / "toy", source("http://127.0.0.1:9/")
    own.mkdir()
    with pytest.raises(cl.InputError, match=r'Put "a\.bin" there'):
        toy.locate(tmp_path, ["a.bin"])
    with pytest.raises(cl.InputError, match="nowhere is not a folder"):
        toy.locate(tmp_path / "nowhere", ["a.bin"])
    (own / "a.bin").touch()
    monkeypatch.setenv("CONCEPTLEAK_DATA", str(tmp_path))
    assert {toy.locate(data, ["a.bin"]) for data in (own, tmp_path, None)} == {own.resolve()}


@pytest.mark.parametrize("name", ["../out", "a/../../out", "ABSOLUTE", "..\\out", "C:out", "LINK"])
def test_an_archive_cannot_write_outside_its_folder(tmp_path, name):
    archive = tmp_path / "bad.tgz"
    if name == "LINK":
        link = tarfile.TarInfo("link")
        link.type, link.linkname = tarfile.SYMTYPE, str(tmp_path)
        with tarfile.open(archive, "w:gz") as tar:
            tar.addfile(link)
            tar.addfile(tarfile.TarInfo("link/out"))
    else:
        write_tar(archive, {"fine": b"1", name.replace("ABSOLUTE", str(tmp_path / "out")): b"2"})
    with pytest.raises(cl.InputError, match=r"bad\.tgz holds"):
        unpack(archive, tmp_path / "unpacked")
    assert list(tmp_path.iterdir()) == [archive]


def test_a_cut_archive_is_named_and_leaves_no_folder(tmp_path):
    archive = tmp_path / "cut.tgz"
    write_tar(archive, {"a": b"1", "b": np.random.default_rng(0).bytes(50_000)})
    archive.write_bytes(archive.read_bytes()[:30_000])
    with pytest.raises(cl.InputError, match=r"cut\.tgz is damaged"):
        unpack(archive, tmp_path / "unpacked")
    assert list(tmp_path.iterdir()) == [archive]


def test_a_derived_table_is_made_again_only_if_its_input_or_its_file_changed(tmp_path, cache):
    file, builds = tmp_path / "input", []

    def derive():
        def build():
            builds.append(file.read_bytes())
            return {"bytes": np.frombuffer(builds[-1], np.uint8)}

        return caching.cached("toy", caching.fingerprint([file]), build)["bytes"].tobytes()

    file.write_bytes(b"one")
    assert derive() == derive() == b"one"
    before = file.stat()
    file.write_bytes(b"two")
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert derive() == b"two"
    for stored in cache.rglob("*.pkl"):
        stored.write_bytes(stored.read_bytes()[:-40])
    assert derive() == derive() == b"two"
    assert builds == [b"one", b"two", b"two"]


def test_an_unwritable_cache_only_warns(cache):
    cache.touch()
    with pytest.warns(cl.ConceptLeakWarning, match="CONCEPTLEAK_CACHE"):
        assert caching.cached("toy", "key", lambda: {"x": np.ones(1)})["x"] == 1


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("imagenet", {}, 'no data set "imagenet"'),
        ("cub", {"bins": "tertiles"}, 'no option "bins"'),
        ("cub", {"concepts": 113}, "Pass 1 to 112"),
        ("cub", {"concepts": ["has_horns"]}, '"has_horns"'),
        ("morpho-mnist", {"bins": "halves"}, '"equal-width"'),
        ("morpho-mnist", {"digits": [6, 10]}, "digits is"),
        ("morpho-mnist", {"measures": "width"}, "measures is"),
        ("physionet-2012", {"features": "some"}, '"paper"'),
        ("mimic-iv", {"max_hours": 0}, "max_hours is"),
        ("mimic-iv", {}, "needs credentials"),
    ],
)
def test_bad_requests_are_refused_before_any_work(cache, name, options, message):
    with pytest.raises(cl.InputError, match=message):
        cl.datasets.load(name, **options)


def test_a_slice_keeps_every_class_and_their_proportions():
    labels = np.repeat([0, 1, 2], [900, 99, 1])
    assert np.bincount(labels[first_rows(labels, 100)]).tolist() == [89, 10, 1]


def test_importing_the_data_sets_is_light():
    code = "import sys, conceptleak.datasets; print({'torch', 'numba', 'pandas'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
