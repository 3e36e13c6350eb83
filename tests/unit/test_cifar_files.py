import hashlib
import os
import pickle
import shutil

import numpy as np
import pytest

from byzmesh import BadInput
from byzmesh.core.plugins.registry import Choice
from byzmesh.data.dataset import Source
from byzmesh.data.datasets.loading import load_dataset
from byzmesh.data.parsers import cifar

RECORDS = np.random.default_rng(0).integers(256, size=(6, cifar.RECORD), dtype=np.uint8)
RECORDS[:, 0] = [9, 0, 3, 4, 5, 6]
BATCHES = {"data_batch_1": RECORDS[:2], "data_batch_2": RECORDS[2:5], "test_batch": RECORDS[5:]}


def write(parent, layout):
    (folder := parent / f"cifar-10-batches-{layout}").mkdir(parents=True)
    for name, records in BATCHES.items():
        if layout == "bin":
            (folder / f"{name}.bin").write_bytes(records.tobytes())
        else:
            batch = {"data": records[:, 1:].copy(), "labels": records[:, 0].tolist()}
            (folder / name).write_bytes(pickle.dumps(batch, protocol=2))
    return folder


def load(path):
    return load_dataset(Choice(str(path)), Source(), "official", 0)


@pytest.mark.parametrize("layout", ["bin", "py"])
def test_folders_and_archives_of_either_layout(tmp_path, layout):
    folder = write(tmp_path / "data", layout)
    for path in (folder, folder.parent, shutil.make_archive("c", "gztar", folder.parent)):
        dataset = load(path)
        assert (dataset.train.y.tolist(), dataset.test.y.tolist()) == ([9, 0, 3, 4, 5], [6])
        assert dataset.train.x[2, 1, 0, 5] == RECORDS[2, 1 + 1024 + 5]


def test_a_pickle_cannot_run_code(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "sprung"),)

    (write(tmp_path, "py") / "test_batch").write_bytes(pickle.dumps(Trap()))
    with pytest.raises(BadInput, match=r"test_batch asks to run \w+\.mkdir"):
        load(tmp_path)
    assert not (tmp_path / "sprung").exists()


@pytest.mark.parametrize("name", ["bin/test_batch.bin", "py/test_batch", "archive"])
def test_truncated_files(tmp_path, name):
    folder = write(tmp_path / "data", "py" if name.startswith("py") else "bin")
    path = shutil.make_archive("c", "gztar", folder) if name == "archive" else folder / name.partition("/")[2]
    os.truncate(path, os.stat(path).st_size - 6)  # noqa: PTH116
    with pytest.raises(BadInput, match="truncated"):
        load(path if name == "archive" else folder)


def test_a_part_is_not_taken_for_the_whole(tmp_path):
    write(tmp_path, "bin")
    with pytest.raises(BadInput, match="not all of CIFAR-10"):
        cifar.find_cifar(Source(tmp_path))


def test_a_download_is_checked_before_it_is_kept(tmp_path, monkeypatch):
    archive = tmp_path / shutil.make_archive("c", "gztar", write(tmp_path / "served", "bin"))
    monkeypatch.delenv("BYZMESH_OFFLINE")
    monkeypatch.setattr("byzmesh.data.parsers.download._fetch", lambda url, limit, source: archive.read_bytes())
    with pytest.raises(BadInput, match="checksum"):
        cifar.find_cifar(Source(tmp_path / "data"))
    assert not (tmp_path / "data").exists()
    monkeypatch.setattr(cifar, "SHA256", hashlib.sha256(archive.read_bytes()).hexdigest())
    assert len(cifar.find_cifar(Source(tmp_path / "data")).train) == 5
    assert (tmp_path / "data" / "cifar10" / cifar.ARCHIVE).exists()


def test_the_real_subset(real_data):
    dataset = load(real_data("cifar-10-subset.tar.gz"))
    assert (dataset.train.x.shape, len(dataset.test)) == ((5000, 3, 32, 32), 1000)
    assert dataset.task.features(dataset.train.x).mean(axis=(0, 2, 3)) == pytest.approx([0.491, 0.482, 0.447], abs=0.01)
