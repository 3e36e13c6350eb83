import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from byzmesh.core import BadInput, Count, user_path
from byzmesh.core.plugins.private import private_folder
from byzmesh.data.dataset import Source, Unavailable
from byzmesh.data.parsers.files import require
from byzmesh.data.parsers.hugging_face import Splits, is_saved, saved_splits
from byzmesh.data.parsers.language import CONTEXT
from byzmesh.data.parsers.table import Options, with_table_options


@with_table_options
def hf(source: Source, options: Options, *, name: str, config: str | None = None, context: Count = CONTEXT) -> Splits:
    """A Hugging Face data set, by its name on the hub or by its folder.

    `test` names the test split. The other options are the same as for table and text files.
    """
    require("huggingface", f"the dataset hf:name={name}")
    import datasets

    if is_saved(path := user_path(name)):
        return Splits(name, saved_splits(path), options, context)
    forbidden = source.progress is None or os.environ.get("BYZMESH_OFFLINE", "0") not in ("", "0")
    # The library copies what it reads, and a local file may be private.
    cache = str(private_folder("huggingface")) if path.exists() else _cache(source.folder)
    try:
        with _offline(forbidden or path.exists()):
            if path.is_file():
                found = datasets.load_dataset("parquet", data_files=str(path), cache_dir=cache)
            else:
                place = str(path) if path.exists() else name
                found = datasets.load_dataset(place, config, cache_dir=cache)
    except RuntimeError as error:
        if "script" not in str(error):
            raise
        raise BadInput(
            f"The Hugging Face data set {name} is made by a script, which its library no longer runs. Name a copy "
            "in Parquet files, or a folder that save_to_disk wrote."
        ) from error
    except (OSError, ValueError, datasets.exceptions.DatasetsError) as error:
        cause = " ".join(str(error.__cause__ or error).split())[:300].rstrip(".")
        if path.exists() or not isinstance(error, ConnectionError):
            raise BadInput(
                f"Cannot load the Hugging Face data set {name}: {cause}. Check name= and config=."
            ) from error
        raise Unavailable(
            f"The Hugging Face data set {name} is not on this machine and cannot be downloaded "
            f"({'downloads are forbidden' if forbidden else cause}). Save it with save_to_disk, and name that folder."
        ) from error
    return Splits(name, found, options, context)


def _cache(folder: Path | None) -> str | None:
    """In the data folder if that can be written to, and otherwise Hugging Face's own."""
    return str(folder / "huggingface") if folder and os.access(folder, os.W_OK) else None


@contextmanager
def _offline(wanted: bool) -> Iterator[None]:
    """Both libraries read HF_HUB_OFFLINE only when they are imported."""
    from datasets import config
    from huggingface_hub import constants

    before = config.HF_HUB_OFFLINE, constants.HF_HUB_OFFLINE
    if wanted:
        config.HF_HUB_OFFLINE = constants.HF_HUB_OFFLINE = True
    try:
        yield
    finally:
        config.HF_HUB_OFFLINE, constants.HF_HUB_OFFLINE = before
