"""The part of the user's cache that nobody else may read or write."""

import os
import stat
import tempfile
from contextlib import suppress
from pathlib import Path

from byzmesh.core import BadInput


def private_folder(name: str) -> Path:
    """A folder there, made if need be. Where the home is read-only, it lies among the temporary files."""
    import platformdirs

    cache = platformdirs.user_cache_path("byzmesh") / "private"
    if folder := _own(cache, name) or _own(Path(tempfile.gettempdir(), f"byzmesh-{os.geteuid()}"), name):
        return folder
    raise BadInput(f"Cannot keep private files in {cache}. Let XDG_CACHE_HOME name a folder of your own.")


def _own(root: Path, name: str) -> Path | None:
    with suppress(OSError):
        root.mkdir(mode=0o700, parents=True, exist_ok=True)
        found = root.lstat()
        if stat.S_ISDIR(found.st_mode) and found.st_uid == os.geteuid():
            if found.st_mode & 0o077:
                root.chmod(0o700)
            (root / name).mkdir(exist_ok=True)
            return root / name
    return None
