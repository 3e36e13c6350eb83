"""Which parser a data file needs."""

from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

from byzmesh.core import BadInput, quoted
from byzmesh.core.plugins import Choice
from byzmesh.data.dataset import Dataset, Source
from byzmesh.data.parsers.cifar import holds_cifar, read_cifar
from byzmesh.data.parsers.files import EXTRAS, opened, opening, suffix_of
from byzmesh.data.parsers.hugging_face import Splits, is_saved, load_saved
from byzmesh.data.parsers.language import load_text, text_files
from byzmesh.data.parsers.leaf import leaf_parts, load_leaf
from byzmesh.data.parsers.libsvm import is_libsvm, load_libsvm
from byzmesh.data.parsers.npz import load_npz
from byzmesh.data.parsers.table import Options, with_table_options
from byzmesh.data.parsers.table_files import EXCEL, PARQUET, load_csv, load_excel, load_parquet, load_txt
from byzmesh.data.raw import Raw

Parser = Callable[..., Dataset | Raw | Splits]
_KNOWN = ".npz, .csv, .tsv, .data, .txt, .md, .parquet, .xlsx, .libsvm, .svm, LEAF's .json or CIFAR-10's .tar.gz"


def parser_of(path: Path) -> Parser:
    """By the file's name, and where that does not tell by its first bytes. For a folder, by what it holds."""
    suffix = suffix_of(path)
    try:
        if path.is_dir():
            return _parser_of_folder(path)
        if suffix in (".txt", ".data", ".dat") or suffix not in _PARSERS:
            if _is_npz(path):
                return load_npz
            if is_libsvm(opening(path)):
                return load_libsvm
    except (BadInput, OSError):
        pass  # the parser will say why
    return _PARSERS.get(suffix, _refuse)


def requirements_of(choice: Choice) -> list[str]:
    """The pip requirements that reading this data set needs, beyond byzmesh's own. Those of a plug-in are not known."""
    path = Path(choice.name)
    if choice.name == "hf" or is_saved(path):
        return EXTRAS["huggingface"]
    suffixes = {suffix_of(path), suffix_of(Path(str(choice.options.get("test"))))}
    extras = [extra for extra, own in (("parquet", PARQUET), ("excel", EXCEL)) if suffixes & set(own)]
    return [requirement for extra in extras for requirement in EXTRAS[extra]]


def _is_npz(path: Path) -> bool:
    with opened(path) as file:
        start = file.read(200)
    return start.startswith(b"PK") and b".npy" in start


def _parser_of_folder(folder: Path) -> Parser:
    if holds_cifar(folder):
        return _load_cifar
    if is_saved(folder):
        return load_saved
    parts = leaf_parts(folder)
    if text_files(folder) and parts in ([], [folder]) and not _is_readme_alone(folder):
        return load_text
    return load_leaf if parts else _refuse


def _is_readme_alone(folder: Path) -> bool:
    return all(file.stem.lower() in ("readme", "license") for file in text_files(folder))


def _load_cifar(path: Path, source: Source) -> Dataset:
    return read_cifar(path)


@with_table_options
def _refuse(
    path: Path, source: Source, options: Options, *, header: str = "", sheet: str = "", context: str = ""
) -> NoReturn:
    """It takes the options of the others, so that none of them is blamed in the file's place."""
    if path.is_dir():
        raise BadInput(
            f"The folder {path} holds no CIFAR-10 batches, no LEAF files, no texts and no saved Hugging Face data set. "
            f"Name a file in it. For folders of images or of Parquet files, give --dataset hf:name={quoted(path)}."
        )
    with opened(path):
        found = f"has the suffix {suffix_of(path)}, which is not a known format" if path.suffix else "has no suffix"
        raise BadInput(f"{path} {found}. Name or save it as {_KNOWN}, or read it in a plug-in.")


_PARSERS: dict[str, Parser] = {
    ".npz": load_npz,
    **dict.fromkeys((".csv", ".tsv", ".data", ".dat", ".tab"), load_csv),
    ".txt": load_txt,
    ".md": load_text,
    **dict.fromkeys(PARQUET, load_parquet),
    **dict.fromkeys(EXCEL, load_excel),
    **dict.fromkeys((".libsvm", ".svm", ".svmlight"), load_libsvm),
    ".json": load_leaf,
    **dict.fromkeys((".tar", ".tgz"), _load_cifar),
}
