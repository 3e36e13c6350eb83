"""The registry of data sets."""

from pathlib import Path
from typing import Any

from byzmesh.core.plugins import Call, Contract, Function, Registry
from byzmesh.data.datasets import standardization


def _checked(call: Call, source: Any) -> Any:
    return call.seeded(source.seed, source)


def _parser_of(path: Path) -> Function:
    from byzmesh.data.parsers.formats import parser_of

    return parser_of(path)


_CONTRACT = Contract(("source",), _checked, is_ready=lambda thing: not callable(thing))
DATASETS = Registry("dataset", "byzmesh.data.datasets", _CONTRACT, common=standardization, parser_of=_parser_of)
