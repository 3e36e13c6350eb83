"""CIFAR-10 in its binary or its Python layout, from a folder or an archive."""

import hashlib
import io
import pickle
import re
import tarfile
import zlib
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from byzmesh.core import BadInput, quoted
from byzmesh.data.dataset import Dataset, Samples, Source
from byzmesh.data.parsers.download import download, search_folders

CLASSES = ["airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck"]
ARCHIVE = "cifar-10-binary.tar.gz"
MIRRORS = ("https://www.cs.toronto.edu/~kriz/",)
SHA256 = "c4a38c50a1bc5f3a1c5537f2155ab9d68f9f25eb1ed8d9ddda3db29a59bca1dd"
FOLDERS = ("cifar-10-batches-bin", "cifar-10-batches-py")
MAX_BYTES = 256 * 2**20
RECORD = 1 + 3 * 32 * 32
_BATCH = re.compile(r"(data_batch_[1-5]|test_batch)(\.bin)?")


def find_cifar(source: Source) -> Dataset:
    """All of CIFAR-10. A smaller copy is never taken for it."""
    for folder in search_folders(source, ("cifar10", "cifar-10", ".")):
        for path in (folder / name for name in (*FOLDERS, ARCHIVE, "cifar-10-python.tar.gz")):
            if path.exists():
                return _whole(read_cifar(path), path)
    return download(source, f"cifar10/{ARCHIVE}", MIRRORS, MAX_BYTES, _checked)


def holds_cifar(folder: Path) -> bool:
    """Whether it has batches, or a folder of them."""
    return any(file.name in FOLDERS or _BATCH.fullmatch(file.name) for file in folder.iterdir())


def read_cifar(path: Path) -> Dataset:
    """Any number of records."""
    try:
        if not path.is_dir():
            with path.open("rb") as file:
                return _dataset(_members(file))
        folder = next((path / name for name in FOLDERS if (path / name).is_dir()), path)
        return _dataset({file.name: file.read_bytes() for file in folder.iterdir() if _BATCH.fullmatch(file.name)})
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        advice = "Name a sound CIFAR-10 folder or tar archive, or an .npz file."
        raise BadInput(f"Cannot read {path} as CIFAR-10: {cause}. {advice}") from error


def _checked(raw: bytes) -> Dataset:
    if hashlib.sha256(raw).hexdigest() != SHA256:
        raise ValueError("it is truncated or altered: the checksum is wrong")
    return _dataset(_members(io.BytesIO(raw)))


def _whole(dataset: Dataset, path: Path) -> Dataset:
    counts = [part.class_counts(slice(None), 10) for part in (dataset.train, dataset.test)]
    if counts != [[5000] * 10, [1000] * 10]:
        raise BadInput(
            f"{path} is not all of CIFAR-10: it has {len(dataset.train):,} and {len(dataset.test):,} images. "
            f"Replace it, or use it as it is with --dataset {quoted(path)}."
        )
    return dataset


def _members(file: BinaryIO) -> dict[str, bytes]:
    """Nothing is extracted to disk."""
    batches = {}
    try:
        with tarfile.open(fileobj=file) as archive:
            for member in archive:
                name = member.name.rpartition("/")[2]
                if _BATCH.fullmatch(name) and member.isfile() and (content := archive.extractfile(member)):
                    if member.size > MAX_BYTES:
                        raise ValueError(f"{name} is too large")
                    batches[name] = content.read()
            while archive.fileobj.read(2**20):  # gzip checks its CRC only at the very end
                pass
    except (tarfile.TarError, EOFError, zlib.error) as error:
        raise ValueError("it is truncated, or not a tar archive") from error
    return batches


def _dataset(batches: dict[str, bytes]) -> Dataset:
    binary = {name: raw for name, raw in batches.items() if name.endswith(".bin")}
    parts = []
    for prefix in ("data_batch", "test_batch"):
        read = [_batch(name, raw) for name, raw in sorted((binary or batches).items()) if name.startswith(prefix)]
        if not read:
            raise ValueError(f"it holds no {prefix} file")
        parts.append(Samples(np.concatenate([each.x for each in read]), np.concatenate([each.y for each in read])))
    return Dataset(parts[0], parts[1], CLASSES)


def _batch(name: str, raw: bytes) -> Samples:
    try:
        if name.endswith(".bin"):
            records = np.frombuffer(raw, np.uint8).reshape(-1, RECORD)
            pixels, labels = records[:, 1:], records[:, 0]
        else:
            content = _ArraysOnly(io.BytesIO(raw), encoding="latin1").load()
            fields = {key.decode() if isinstance(key, bytes) else key: value for key, value in content.items()}
            pixels, labels = fields["data"], fields["labels"]
        samples = Samples(pixels.reshape(len(labels), 3, 32, 32), np.array(labels, np.int64))
        if samples.x.dtype != np.uint8 or samples.y.min() < 0 or samples.y.max() > 9:
            raise ValueError
    except _Forbidden as error:
        raise ValueError(f"{name} asks to run {error}, which no CIFAR-10 batch does") from error
    except (ValueError, TypeError, KeyError, AttributeError, EOFError, IndexError, pickle.UnpicklingError) as error:
        raise ValueError(f"{name} is truncated or corrupt") from error
    return samples


class _Forbidden(Exception):
    pass


class _ArraysOnly(pickle.Unpickler):
    """A pickle can call anything, so this one may build NumPy arrays and nothing else."""

    def find_class(self, module: str, name: str) -> Any:
        if name == "_reconstruct" and module in ("numpy.core.multiarray", "numpy._core.multiarray"):
            return np.empty(0).__reduce__()[0]
        if (module, name) in (("numpy", "ndarray"), ("numpy", "dtype"), ("_codecs", "encode")):
            return super().find_class(module, name)
        raise _Forbidden(f"{module}.{name}")
