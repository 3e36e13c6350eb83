"""Find a data set's files on this machine, or fetch them: checked, and whole or not at all."""

import io
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from queue import Empty, SimpleQueue
from types import SimpleNamespace
from typing import TypeVar

import platformdirs

from byzmesh.core import LOG
from byzmesh.core.files import replacing
from byzmesh.data.dataset import Source, Unavailable

ANSWER_SECONDS = 4.0
STALL_SECONDS = 30.0
Content = TypeVar("Content")


def cache_folder() -> Path:
    return platformdirs.user_cache_path("byzmesh")


def search_folders(source: Source, layouts: Sequence[str]) -> Iterator[Path]:
    for root in filter(None, (source.folder, cache_folder())):
        for layout in layouts:
            yield root / layout


def download(
    source: Source, path: str, mirrors: Sequence[str], limit: int, check: Callable[[bytes], Content]
) -> Content:
    """Fetch `path` (such as `mnist/x.gz`) into the data folder. `check` raises ValueError on bad bytes."""
    name = Path(path).name
    urls = [mirror + name for mirror in mirrors]
    if own := os.environ.get("BYZMESH_MIRROR"):
        urls = [f"{own.rstrip('/')}/{path}"]
    problems = []
    if os.environ.get("BYZMESH_OFFLINE", "0") not in ("", "0"):
        urls, problems = [], ["BYZMESH_OFFLINE is set"]
    for url in urls if source.progress else ():
        try:
            raw = _fetch(url, limit, source)
            content = check(raw)
            _store(source, path, raw)
        except (OSError, ValueError) as error:
            LOG.info("Downloading %s failed: %s", url, error)
            problems.append(f"{url.split('/')[2] if '//' in url else url}: {error}")
        else:
            return content
    raise Unavailable(
        f"{path} is not in {source.folder or cache_folder()} and cannot be downloaded "
        f"({'; '.join(problems)}). Put the files in a folder and name it with --data-dir."
    )


def _fetch(url: str, limit: int, source: Source) -> bytes:
    """In a thread, because no socket timeout covers a name lookup that hangs, and an offline run must start soon."""
    import pooch

    body, news = io.BytesIO(), SimpleQueue[Exception | bool]()

    def update(size: int) -> None:
        if body.tell() > limit:
            raise ValueError("the reply is too large")
        news.put(True)

    def fetch() -> None:
        try:
            downloader(url, body, None)
            news.put(False)
        except Exception as error:
            news.put(error)

    bar = SimpleNamespace(total=0, update=update, reset=tuple, close=tuple)
    downloader = pooch.HTTPDownloader(bar, 2**16, timeout=STALL_SECONDS, headers={"Accept-Encoding": "identity"})
    threading.Thread(target=fetch, daemon=True).start()
    seconds, shown = ANSWER_SECONDS, 0
    try:
        while (outcome := news.get(timeout=seconds)) is True:
            seconds = 2 * STALL_SECONDS
            if source.progress and shown < body.tell():
                source.progress(url.rpartition("/")[2], shown := body.tell(), bar.total or None)
    except Empty:
        raise ValueError("no answer") from None
    if isinstance(outcome, OSError):  # as are those of requests
        status = getattr(getattr(outcome, "response", None), "status_code", None)
        raise ValueError(f"HTTP {status}" if status else "the reply was cut off" if bar.total else "no answer")
    if outcome:
        raise outcome
    return body.getvalue()


def _store(source: Source, path: str, raw: bytes) -> None:
    """Into the data folder or, where that is read-only, the cache."""
    roots = list(filter(None, (source.folder, cache_folder())))
    for root in roots:
        try:
            (root / path).parent.mkdir(parents=True, exist_ok=True)
            with replacing(root / path) as file:
                file.write(raw)
            return
        except OSError:
            if root is roots[-1]:
                raise
