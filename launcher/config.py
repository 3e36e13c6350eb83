"""Experiment files. Values stay text until `Experiment` types them, so `1e-3` is a number and `no` a word."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from agent.errors import BadInput
from agent.storage import FORMAT, check_format
from launcher.components import as_text, is_path
from launcher.experiment import INVOCATION, Experiment
from launcher.settings import COMPONENTS, BadSetting, key_of

MAX_BYTES = 2**20
MAX_DEPTH = 6
MAX_VALUES = 50_000


@dataclass(frozen=True)
class Config:
    path: Path
    values: dict[str, Any]
    lines: dict[str, int]

    @contextmanager
    def locating(self, overridden: Collection[str]) -> Iterator[None]:
        """Add the file and line to a complaint about one of its settings."""
        try:
            yield
        except BadSetting as error:
            if error.key in self.lines and error.key not in overridden:
                raise BadInput(f"{self.path}, line {self.lines[error.key]}: {error}") from None
            raise


def read_config(path: Path) -> Config:
    root = _compose(path)
    if not isinstance(root, yaml.MappingNode):
        raise BadInput(f"{path} holds no settings. Write one `key: value` per line, such as `byz: 2`.")
    values = _plain(root, path, iter(range(MAX_VALUES)), 0)
    check_format(values.pop("format", FORMAT), path)
    return Config(path, {key: beside(path, key, value) for key, value in values.items()}, _lines(root))


def config_text(given: Experiment, derived: dict[str, Any]) -> str:
    """experiment.yaml. What was derived stays `auto`, so that it follows when other settings change."""
    lines = ["# `launch --config` on this file repeats the run.", f"format: {FORMAT}"]
    for key, value in given.model_dump(mode="json", exclude=INVOCATION).items():
        comment = f"  # derived: {_flow(derived[key])}" if value is None and derived[key] is not None else ""
        lines.append(f"{key}: {'auto' if value is None else _flow(value)}{comment}")
    return "\n".join(lines) + "\n"


def _flow(value: Any) -> str:
    options: dict[str, Any] = {"default_flow_style": True, "allow_unicode": True, "width": 2**30}
    text: str = yaml.safe_dump([value], **options).strip()[1:-1]
    return text if text.isprintable() else yaml.safe_dump(value, default_style='"', width=2**30).strip()


def _compose(path: Path) -> Any:
    try:
        with path.open("rb") as file:
            raw = file.read(MAX_BYTES + 1)
        if len(raw) > MAX_BYTES:
            raise BadInput(f"{path} is larger than 1 MB. Is it really an experiment file?")
        return yaml.compose(raw, Loader=yaml.SafeLoader)
    except OSError as error:
        raise BadInput(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise BadInput(f"{path}, line {line}: this is not valid YAML ({error.problem}). Fix that line.") from None
    except (yaml.YAMLError, ValueError):
        raise BadInput(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except RecursionError:
        raise BadInput(f"{path} is nested too deeply. Write one `key: value` per line.") from None


def _plain(node: Any, path: Path, budget: Iterator[int], depth: int) -> Any:
    where = f"{path}, line {node.start_mark.line + 1}"
    if depth > MAX_DEPTH or next(budget, None) is None:  # aliases can expand enormously
        raise BadInput(f"{where}: this is nested too deeply, or expands too far. Write the values out plainly.")
    if isinstance(node, yaml.ScalarNode):
        return None if node.tag.endswith(":null") else node.value
    if isinstance(node, yaml.SequenceNode):
        return [_plain(item, path, budget, depth + 1) for item in node.value]
    mapping = {}
    for key, value in node.value:
        where = f"{path}, line {key.start_mark.line + 1}"
        if not isinstance(key, yaml.ScalarNode):
            raise BadInput(f"{where}: a key must be a plain name. Write `key: value`.")
        if key_of(key.value) in mapping:
            raise BadInput(f"{where}: {key.value!r} is given twice. Keep one.")
        mapping[key_of(key.value)] = _plain(value, path, budget, depth + 1)
    return mapping


def beside(config: Path, key: str, value: Any) -> Any:
    """A relative path is looked for beside the file first, and then in the current folder."""
    if key not in ("topology", "dataset", "data_dir", "init") or not isinstance(text := as_text(value), str):
        return value
    name, colon, options = text.partition(":") if key in COMPONENTS else (text, "", "")
    is_file = key not in COMPONENTS or is_path(COMPONENTS[key], name)
    candidate = config.absolute().parent / name
    with suppress(OSError, ValueError):
        if is_file and name not in ("", "auto") and candidate.exists():
            return f"{candidate}{colon}{options}"
    return text


def _lines(node: Any) -> dict[str, int]:
    """The line of each key. A sweep file has them in sections, where the outermost and first counts."""
    if isinstance(node, yaml.ScalarNode):
        return {}
    pairs = node.value if isinstance(node, yaml.MappingNode) else [(None, item) for item in node.value]
    inner = {name: line for _, value in reversed(pairs) for name, line in _lines(value).items()}
    return inner | {key_of(key.value): key.start_mark.line + 1 for key, _ in pairs if key}
