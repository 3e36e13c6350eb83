"""The registry of data sets, and the checks around a user's own."""

from pathlib import Path
from typing import Any

from byzmesh.core.plugins import Call, Contract, Function, Registry, blamed, own_random_state, seed_globals
from byzmesh.data.datasets import standardization


def _checked(call: Call, source: Any) -> Any:
    from byzmesh.data.conversion import as_dataset

    found = call.seeded(source.seed, source)
    with blamed("dataset", call.name, refusing=True), own_random_state():
        seed_globals(source.seed)  # a torch Dataset runs the user's code for every sample
        if dataset := as_dataset(found, f"the dataset {call.name}"):
            return dataset
    raise call.wrong(found, "(x_train, y_train, x_test, y_test), a dict with those keys, or (x, y)")


def _reader_of(path: Path) -> Function:
    from byzmesh.data.readers.formats import reader_of

    return reader_of(path)


_CONTRACT = Contract(("source",), _checked, is_ready=lambda thing: not callable(thing))
DATASETS = Registry("dataset", "byzmesh.data.datasets", _CONTRACT, common=standardization, reader_of=_reader_of)
