"""Reading a data set as a run would."""

from pathlib import Path

from byzmesh.core.plugins.choosing import choose
from byzmesh.data.dataset import Source
from byzmesh.data.datasets.loading import load_dataset
from byzmesh.data.datasets.registry import DATASETS


def load(text, task=None):
    return load_dataset(choose(DATASETS, text), Source(task=task), "official", 0)


def load_as_given(text, task=None):
    return load(f"{text}{',' if ':' in text else ':'}normalize=false", task)


def write(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text, "utf-8")
    return name
