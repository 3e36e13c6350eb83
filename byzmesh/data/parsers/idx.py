"""MNIST and Fashion-MNIST: four IDX files each, known by the MD5 of their content."""

import gzip
import hashlib
import io
import struct
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from byzmesh.core import BadInput
from byzmesh.data.conversion import KEYS
from byzmesh.data.dataset import Samples, Source
from byzmesh.data.parsers.download import download, search_folders
from byzmesh.data.parsers.npz import read_npz

FILES = ("train-images-idx3-ubyte", "train-labels-idx1-ubyte", "t10k-images-idx3-ubyte", "t10k-labels-idx1-ubyte")
MAX_BYTES = 64 * 2**20


@dataclass(frozen=True)
class IdxSet:
    """A data set of four IDX files: where to look for them, where to download them, and their checksums."""

    name: str
    layouts: tuple[str, ...]
    """Folders to try, below the data folder unless they are absolute."""
    mirrors: tuple[str, ...]
    md5: tuple[str, ...]

    def load(self, source: Source) -> tuple[Samples, Samples]:
        """The training and test sets, from IDX files, else from a Keras .npz, else by download."""
        found = [self._find(source, part) for part in range(4)]
        if any(array is None for array in found):
            found = self._keras(source) or found
        x, y, x_test, y_test = (self._download(source, n) if each is None else each for n, each in enumerate(found))
        return Samples(x[:, None], y.astype(np.int64)), Samples(x_test[:, None], y_test.astype(np.int64))

    def _find(self, source: Source, part: int) -> NDArray[Any] | None:
        stems = (FILES[part], FILES[part].replace("-idx", ".idx"))
        for folder in search_folders(source, self.layouts):
            for path in (folder / (stem + suffix) for stem in stems for suffix in ("", ".gz")):
                try:
                    if path.is_file():
                        return self._decode(path.read_bytes(), part)
                except _OtherSet:
                    continue
                except (OSError, ValueError) as error:
                    raise _damaged(path, error) from error
        return None

    def _keras(self, source: Source) -> list[NDArray[Any] | None] | None:
        for folder in search_folders(source, self.layouts):
            if (path := folder / f"{self.name}.npz").is_file():
                arrays = read_npz(path)
                try:
                    return [self._decode(_as_idx(arrays[key]), part) for part, key in enumerate(KEYS)]
                except ValueError as error:
                    raise _damaged(path, error) from error
        return None

    def _download(self, source: Source, part: int) -> NDArray[Any]:
        path = f"{self.name}/{FILES[part]}.gz"
        return download(source, path, self.mirrors, MAX_BYTES, lambda raw: self._decode(raw, part))

    def _decode(self, raw: bytes, part: int) -> NDArray[Any]:
        if raw.startswith(b"\x1f\x8b"):
            try:
                raw = gzip.GzipFile(fileobj=io.BytesIO(raw)).read(MAX_BYTES)
            except (EOFError, OSError, zlib.error) as error:
                raise ValueError("it is truncated or corrupt") from error
        md5 = hashlib.md5(raw, usedforsecurity=False).hexdigest()
        if md5 != self.md5[part]:
            if md5 in MNIST.md5 + FASHION.md5:
                raise _OtherSet("it belongs to another data set")
            raise ValueError("it is truncated or altered: the checksum is wrong")
        shape = struct.unpack_from(f">{raw[3]}I", raw, 4)
        return np.frombuffer(raw, np.uint8, offset=4 + 4 * raw[3]).reshape(shape)


class _OtherSet(ValueError):
    """The two sets use the same file names."""


def _as_idx(array: NDArray[Any]) -> bytes:
    return struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape) + array.tobytes()


def _damaged(path: Path, error: Exception) -> BadInput:
    return BadInput(f"Cannot use {path}: {error}. Replace it, or delete it to have it downloaded again.")


MNIST = IdxSet(
    "mnist",
    ("mnist", "MNIST/raw", "MNIST", "raw", "."),
    ("https://ossci-datasets.s3.amazonaws.com/mnist/", "https://storage.googleapis.com/cvdf-datasets/mnist/"),
    (
        "6bbc9ace898e44ae57da46a324031adb",
        "a25bea736e30d166cdddb491f175f624",
        "2646ac647ad5339dbf082846283269ea",
        "27ae3e4e09519cfbb04c329615203637",
    ),
)
FASHION = IdxSet(
    "fashion-mnist",
    ("fashion-mnist", "FashionMNIST/raw", "FashionMNIST", "raw", ".", "/usr/share/datasets/fashion-mnist"),
    ("https://storage.googleapis.com/tensorflow/tf-keras-datasets/",),
    (
        "f4a8712d7a061bf5bd6d2ca38dc4d50a",
        "9018921c3c673c538a1fc5bad174d6f9",
        "8181f5470baa50b63fa0f6fddb340f0a",
        "15d484375f8d13e6eb1aabb0c3f46965",
    ),
)
