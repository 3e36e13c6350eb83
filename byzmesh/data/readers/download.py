"""Find a data set's files on this machine, or fetch them: checked, and whole or not at all."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from concurrent.futures import TimeoutError as NoAnswer
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import platformdirs

from byzmesh.core.files import replacing
from byzmesh.data.dataset import Source, Unavailable

if TYPE_CHECKING:
    import requests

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
            problems.append(f"{url.split('/')[2] if '//' in url else url}: {error}")
        else:
            return content
    raise Unavailable(
        f"{path} is not in {source.folder or cache_folder()} and cannot be downloaded "
        f"({'; '.join(problems)}). Put the files in a folder and name it with --data-dir."
    )


def _fetch(url: str, limit: int, source: Source) -> bytes:
    import requests

    body = bytearray()
    with _answer(url) as reply:
        if not reply.ok:
            raise ValueError(f"HTTP {reply.status_code}")
        total = int(reply.headers.get("Content-Length", 0)) or None
        try:
            for chunk in reply.iter_content(2**16):
                body += chunk
                if len(body) > limit:
                    raise ValueError("the reply is too large")
                if source.progress:
                    source.progress(url.rpartition("/")[2], len(body), total)
        except requests.RequestException as error:
            raise ValueError("the reply was cut off") from error
    return bytes(body)


def _answer(url: str) -> requests.Response:
    """Ask from a thread, because no socket timeout covers a name lookup that hangs."""
    import requests

    answer: Future[requests.Response] = Future()

    def ask() -> None:
        try:
            headers = {"Accept-Encoding": "identity"}
            answer.set_result(requests.get(url, headers=headers, stream=True, timeout=STALL_SECONDS))
        except requests.RequestException as error:
            answer.set_exception(error)

    threading.Thread(target=ask, daemon=True).start()
    try:
        return answer.result(ANSWER_SECONDS)
    except (NoAnswer, requests.RequestException) as error:
        raise ValueError("no answer") from error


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
