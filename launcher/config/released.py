"""Today's spelling of the data and the graph that a stored experiment of version 0.1.0 or 0.2.0 names."""

from pathlib import Path

from byzmesh.core.plugins import is_path, split_spec
from byzmesh.data.datasets.registry import DATASETS
from topologies.registry import TOPOLOGIES

_OPTION = "read_as=0.2.0"


def released_dataset(text: str) -> str:
    """A value of `--dataset` that gives the samples that it gave then. Nothing is read."""
    name = _name(text)
    is_users = name == "hf" or DATASETS.is_plugin(name) or is_path(DATASETS, name)
    return _with_option(text, name) if is_users else text


def released_topology(text: str) -> str:
    """A value of `--topology` that gives the graph that it gave then. Nothing is read."""
    name = _name(text)
    return _with_option(text, name) if is_path(TOPOLOGIES, name) else text


def _name(text: str) -> str:
    return text.strip() if "=" not in text or Path(text).is_file() else split_spec(text)[0]


def _with_option(text: str, name: str) -> str:
    if "read_as=" in text:
        return text
    return f"{name}:{_OPTION}" if text.strip() == name else f"{text},{_OPTION}"
