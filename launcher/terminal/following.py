"""Show a log as it grows."""

import codecs
from contextlib import suppress
from pathlib import Path
from typing import TextIO


class LogFollower:
    """Copies what is new in a file to a stream."""

    def __init__(self, path: Path) -> None:
        self._path, self._offset = path, 0
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")  # a read may end inside a letter

    def copy_to(self, stream: TextIO) -> None:
        """All that has come since the last call."""
        with suppress(FileNotFoundError), self._path.open("rb") as file:
            file.seek(self._offset)
            news = file.read()
            self._offset += len(news)
            stream.write(self._decoder.decode(news))
            stream.flush()
