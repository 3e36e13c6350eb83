"""The logger `byzmesh`, for what happens behind the scenes. Results and warnings go to the terminal instead."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

LOG = logging.getLogger("byzmesh")
LOG.addHandler(logging.NullHandler())


@contextmanager
def logging_to(path: Path) -> Iterator[None]:
    """Append the log to a file meanwhile, as far as the disk takes it."""
    handler, level = logging.FileHandler(path, encoding="utf-8", delay=True), LOG.level
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
    LOG.addHandler(handler)
    LOG.setLevel(logging.INFO)
    try:
        yield
    finally:
        LOG.removeHandler(handler)
        LOG.setLevel(level)
        with suppress(OSError):
            handler.close()
