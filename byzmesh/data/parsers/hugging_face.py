"""Hugging Face's `datasets`: columns of values are a table, a column of arrays is samples, and one of text a text."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from byzmesh.core import BadInput, Count, unknown
from byzmesh.data.dataset import Source
from byzmesh.data.inputs import MASKS
from byzmesh.data.items import SPARE_KEYS, TARGET_KEYS
from byzmesh.data.lazy import Recipe
from byzmesh.data.parsers.files import require
from byzmesh.data.parsers.hf_split import (
    SplitSamples,
    as_table,
    is_text,
    is_transformed,
    is_unlabelled,
    is_value,
    listed_classes,
    name_of,
    visible,
)
from byzmesh.data.parsers.labelled_table import labelled
from byzmesh.data.parsers.language import CONTEXT, Texts, check_length, windows_of
from byzmesh.data.parsers.table import Options, with_table_options
from byzmesh.data.raw import Raw
from byzmesh.data.torch_datasets import read_datasets

_TESTS = ("test", "validation", "valid", "val", "dev")


@dataclass(frozen=True)
class Splits:
    """A data set's splits by name, and the options to read them by."""

    where: str
    splits: Mapping[str, Any]
    options: Options = field(default_factory=Options)
    context: int = CONTEXT
    takes_options: bool = True

    def raw(self, source: Source, recipe: Recipe) -> Raw:
        """The `recipe` says how another process can open the same splits, should they stay lazy."""
        try:
            return self._raw(source, recipe)
        except BadInput as error:
            if self.takes_options or "=" not in str(error):
                raise
            advice = "An object takes no options: change it in your code, or name a folder that save_to_disk wrote."
            raise BadInput(f"{error} {advice}") from error

    def _raw(self, source: Source, recipe: Recipe) -> Raw:
        parts, notes = self._parts()
        labels, features, site = self._roles(parts[0], source.task)
        if labels and not self.options.label and labels[0].lower() not in TARGET_KEYS[:4]:
            notes.append(f"The column {labels[0]!r} of {self.where} holds the labels.")
        kinds = parts[0].features
        if self._arrays(parts[0], features):
            raw = read_datasets(self.samples(source.task, recipe), recipe)
            if left_out := [name for name in features if name not in (*self._arrays(parts[0], features), *MASKS)]:
                notes.append(f"Of {self.where}, the columns {', '.join(left_out)} are left out.")
        elif len(features) == 1 and is_text(kinds[features[0]]) and (not labels or source.task == "language"):
            raw = windows_of(
                self.where, source, self.context, *(self._texts(part, features[0], site) for part in parts)
            )
        else:
            names = [self.where, f"the test split of {self.where}"]
            tables = [as_table(name, part, labels, parts[0]) for name, part in zip(names, parts, strict=False)]
            raw = labelled(tables, source, replace(self.options, label="+".join(labels) or None))
        kind = kinds.get(labels[0]) if len(labels) == 1 else None
        classes = [] if raw.task else getattr(kind, "names", listed_classes(kind))
        names = list(classes) or raw.names
        return replace(raw, where=self.where, notes=notes + raw.notes, names=names, has_classes=bool(classes))

    def samples(self, task: str | None, recipe: Recipe) -> list[Any]:
        """The training and the test split of a data set of arrays, as a torch Dataset gives its samples."""
        parts, _ = self._parts()
        labels, features, site = self._roles(parts[0], task)
        if len(arrays := self._arrays(parts[0], features)) > 1 and not recipe.several_inputs:
            advice = f"Keep one, as with features={arrays[0]}, or give a --model of your own."
            raise BadInput(f"{self.where} has the arrays {', '.join(arrays)}, and a built-in model takes one. {advice}")
        if not labels and arrays != ["input_ids"] and task != "language":
            raise BadInput(f"It is not plain which column of {self.where} holds the labels. Name it with label=.")
        if self.options.numbers or self.options.categories or self.options.missing != "refuse":
            raise BadInput(f"{self.where} holds arrays, and numbers=, categories= and missing= are for tables.")
        return [SplitSamples(self.where, part, arrays, (labels or arrays)[0], site) for part in parts]

    def _parts(self) -> tuple[list[Any], list[str]]:
        if any(not hasattr(split, "__len__") for split in self.splits.values()):
            raise BadInput(f"{self.where} is streamed, so it cannot be partitioned. Load it without streaming=True.")
        if "train" not in self.splits and len(self.splits) != 1:
            raise BadInput(f"{self.where} has the splits {', '.join(self.splits)}. Call the one to train on train.")
        train = "train" if "train" in self.splits else next(iter(self.splits))
        others = [name for name in self.splits if name != train]
        if (test := self.options.test) and test not in others:
            raise unknown("split", test, others, f" of {self.where}")
        test = test or next((name for name in _TESTS if name in others and not is_unlabelled(self.splits[name])), None)
        chosen = [train, test] if test else [train]
        if empty := [name for name in chosen if not len(self.splits[name])]:
            raise BadInput(f"The split {empty[0]} of {self.where} holds no samples. Give it some.")
        notes = [f"The split {test} of {self.where} is the test set."] * (test not in (None, "test", self.options.test))
        if unused := [name for name in others if name != test]:
            notes.append(f"Of {self.where}, the splits {', '.join(unused)} are not used.")
        return [visible(self.splits[name]) for name in chosen], notes

    def _roles(self, part: Any, task: str | None) -> tuple[list[str], list[str], str | None]:
        """The labels, the features and the site, as far as names tell. A table's parser goes on from there."""
        names = list(part[0]) if is_transformed(part) else part.column_names
        by_name = {str(n + 1): name for n, name in enumerate(names)} | {
            str(n - len(names)): name for n, name in enumerate(names)
        }
        by_name |= {name.lower(): name for name in names}

        def named(option: str | None) -> list[str]:
            wanted = [option] if option and option.lower() in by_name else [*filter(None, (option or "").split("+"))]
            if strays := [name for name in wanted if name.lower() not in by_name]:
                raise unknown("column", strays[0], names, f" in {self.where}")
            return [by_name[name.lower()] for name in wanted]

        site = next(iter(named(self.options.site)), None)
        labels = named(self.options.label)
        plain = [name for name in names if name.lower() in TARGET_KEYS[:4]]
        classes = [name for name in names if hasattr(part.features.get(name), "names") and name != site]
        loose = [name for name in names if name.lower() in TARGET_KEYS and self._arrays(part, names)]
        labels = labels or next((found for found in (plain, loose, classes) if len(found) == 1), [])
        taken = (*labels, site, *named(self.options.ignore))
        features = named(self.options.features) or [name for name in names if name not in taken]
        if len(labels) > 1 and self._arrays(part, features):
            raise BadInput(f"{self.where} holds arrays, so its targets must be in one column. Make a list of them.")
        if not self.options.features and len(rest := [name for name in features if name not in SPARE_KEYS]) == 1:
            features = rest if not labels or task == "language" else features
        return labels, features, site

    def _arrays(self, part: Any, features: list[str]) -> list[str]:
        if is_transformed(part):
            sample = part[0]
            found = [name for name in features if not isinstance(sample[name], str) and np.ndim(sample[name])]
            if not found:
                raise BadInput(f"The transform of {self.where} gives no array. Apply it with map(), or return one.")
        else:
            found = [name for name in features if not is_value(part.features[name])]
        return [name for name in found if name not in MASKS]

    def _texts(self, part: Any, column: str, site: str | None) -> Texts:
        """Each row is a line of its site's text."""
        lines, size = defaultdict[str | None, list[str]](list), 0
        for batch in part.with_format(None).iter(1000):
            for text, name in zip(batch[column], batch[site] if site else [None] * len(batch[column]), strict=True):
                if text is None or (site and name is None):
                    raise BadInput(f"A row of {self.where} has no text, or no site. Filter such rows out.")
                owner = str(name_of(part.features[site], name)) if site else None
                lines[owner].append(text.removesuffix("\n"))
                check_length(self.where, size := size + len(text))
        return {name: "\n".join(each) for name, each in lines.items()}


def splits_of(found: Any, where: str) -> Splits | None:
    """If a plug-in returned a Dataset, a DatasetDict, or a pair of Datasets. This does not import `datasets`."""
    if isinstance(found, Splits):
        return found
    if isinstance(found, tuple | list) and len(found) == 2:
        found = dict(zip(("train", "test"), found, strict=True))
    splits = found if isinstance(found, Mapping) else {"train": found}
    if not splits or not all(map(_is_split, splits.values())):
        return None
    # An object has no options, so its sites go by their name.
    sited = "site" in (next(iter(splits.values())).column_names or ())
    return Splits(where, splits, Options(site="site" if sited else None), takes_options=False)


def is_saved(folder: Path) -> bool:
    """Whether `save_to_disk` wrote it."""
    return (folder / "dataset_dict.json").is_file() or (folder / "state.json").is_file()


@with_table_options
def load_saved(path: Path, source: Source, options: Options, *, context: Count = CONTEXT) -> Splits:
    """A folder that `save_to_disk` wrote. `test` names a split."""
    return Splits(str(path), saved_splits(path), options, context)


def saved_splits(path: Path) -> Mapping[str, Any]:
    """By name."""
    require("huggingface", path)
    import datasets

    try:
        found = datasets.load_from_disk(str(path))
    except (OSError, ValueError, KeyError) as error:
        raise BadInput(f"Cannot read {path} as a saved Hugging Face data set ({error}). Save it again.") from error
    return found if isinstance(found, Mapping) else {"train": found}


def _is_split(thing: Any) -> bool:
    names = ("datasets.arrow_dataset", "datasets.iterable_dataset")
    return any(kind.__module__ in names for kind in type(thing).__mro__)
