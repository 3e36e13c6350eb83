"""A user's own data, as an .npz with x_train, y_train, x_test and y_test."""

import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from byzmesh.core import BadInput
from byzmesh.data.conversion import KEYS, SITE_KEYS, UNSPLIT_KEYS, from_arrays
from byzmesh.data.dataset import Source
from byzmesh.data.raw import Raw

MAX_BYTES = 16 * 2**30
_SAVE = "Save it with numpy.savez(path, x_train=..., y_train=..., x_test=..., y_test=...)."


def read_npz(path: Path, keys: Sequence[str] = KEYS) -> dict[str, NDArray[Any]]:
    """Those of these arrays that it has, as they are stored. Nothing is unpickled."""
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            if archive.zip and sum(member.file_size for member in archive.zip.infolist()) > MAX_BYTES:
                raise MemoryError
            names = {name.lower(): name for name in archive.files}
            arrays = {key: np.asarray(archive[names[key]]) for key in keys if key in names}
    except OSError as error:
        raise BadInput(f"Cannot read the data file {path}: {error.strerror}. Check the path.") from error
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise BadInput(f"{path} is truncated, or is not an .npz file. {_SAVE}") from error
    except ValueError as error:
        raise BadInput(f"{path} holds an array that cannot be read ({error}). Use numeric arrays.") from error
    except MemoryError:
        raise BadInput(f"{path} unpacks to more than 16 GB, or than fits in memory. Save a part of it.") from None
    if (missing := [key for key in KEYS if key not in arrays]) and not arrays.keys() >= set(UNSPLIT_KEYS):
        raise BadInput(f"{path} lacks {', '.join(missing)}; it holds {', '.join(names) or 'nothing'}. {_SAVE}")
    return arrays


def load_npz(path: Path, source: Source) -> Raw:
    """The file's arrays, and its sites if it has any."""
    raw = from_arrays(read_npz(path, (*KEYS, *UNSPLIT_KEYS, *SITE_KEYS)), str(path))
    assert raw
    return raw
