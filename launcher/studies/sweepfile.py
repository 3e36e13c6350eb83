"""Sweep files: a base experiment, a grid over any settings, seeds, what to tune, and a target."""

import hashlib
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from byzmesh.core import BadInput, unknown
from byzmesh.core.packages import is_ours
from byzmesh.core.plugins import store
from byzmesh.runlog.records.metrics import PERSONAL
from byzmesh.runlog.results.layout import REFERENCE
from byzmesh.runlog.results.stats import Spread
from launcher.config.experiment import INVOCATION, Experiment, ReleasedExperiment
from launcher.config.files import beside, format_of, read_config
from launcher.config.privacyspec import NONE
from launcher.config.spelling import COMPONENTS, SHORTHANDS, BadSetting, Given, key_of, stored
from launcher.planning.algorithm import expected_profile
from launcher.planning.baselines import baseline_profile, check_baseline
from launcher.planning.roles import forgers
from launcher.studies.grid import BY_DEFAULT, Grid, Sweep, applies
from launcher.studies.references import MOST_LETTERS, read_references
from launcher.studies.sweep_times import read_target

STUDIES = Path(__file__).with_name("shipped")
MOST_CELLS = 100_000
SECTIONS = ("base", "grid", "seeds", "references", "tune", "target", "baseline", "labels", "show", "last", "spread")
SPREADS: dict[str, Spread] = dict.fromkeys(("interval", "ci", "95%", "ci95"), "interval")
SPREADS |= dict.fromkeys(("std", "sd", "stdev", "stddev", "standard deviation"), "std")
ON_VALIDATION = ("local_validation_", "validation_", f"{PERSONAL}validation_")
Settled = Callable[[str, Any], Any]
"""From a setting and its value as it was given, to the value that means the same anywhere."""


def read_sweep(path: Path, released: bool = False) -> Sweep:
    """Read a sweep file, and check the settings of every cell in it."""
    config = read_config(path)
    with config.locating(()):
        return _sweep(config.values, path.stem, partial(beside, path), released or config.format == 1)


def sweep_of(given: Mapping[str, Any], released: bool = False) -> Sweep:
    """From Python. Its name follows from its settings, so that only more seeds or other outputs share its folder."""
    sections = {key_of(str(key)): value for key, value in given.items()}
    released |= format_of(sections, Path("The sweep")) == 1
    base = sections.get("base")
    if isinstance(base, Experiment):
        released |= isinstance(base, ReleasedExperiment)
        sections["base"] = base.model_dump(by_alias=True, exclude_unset=True, exclude=INVOCATION)
    sweep = _sweep(sections, "", stored, released)
    digest = hashlib.sha256(repr((sorted(sweep.base.items()), sweep.grids, sweep.tune)).encode())
    return replace(sweep, name=f"sweep-{digest.hexdigest()[:8]}")


def _sweep(sections: Given, name: str, settled: Settled, released: bool) -> Sweep:
    for key in sections.keys() - SECTIONS:
        error = unknown("section", key, SECTIONS)
        raise BadSetting(f"{error} An experiment's settings go under `base:`.", key)
    grids = [_mapping(grid, "grid") for grid in _listed(sections.get("grid") or {})]
    own_seeds = {place: _seeds(grid.pop("seeds")) for place, grid in enumerate(grids) if "seeds" in grid}
    tune = _mapping(sections.get("tune"), "tune")
    if released:
        tune = {"by": "validation_loss", "across": []} | tune
    names_a_criterion = "by" in tune
    by = key_of(str(tune.pop("by", BY_DEFAULT)))
    across = tune.pop("across", None)
    better = tune.pop("better", None)
    sweep = Sweep(
        name=name,
        base={key: settled(key, value) for key, value in _mapping(sections.get("base"), "base").items()},
        grids=[_grid(grid, settled, "grid") for grid in grids],
        seeds=_seeds(sections.get("seeds")),
        tune=_grid(tune, settled, "tune"),
        by=by,
        better=better and key_of(str(better)),
        across=[key_of(str(key)) for key in _listed(across or [])],
        target=read_target(sections.get("target")),
        own_seeds=own_seeds,
        baseline=_baseline(sections.get("baseline")),
        labels=dict(_labels(sections.get("labels"))),
        show=[key_of(name) for each in _listed(sections.get("show") or []) for name in str(each).split(",")],
        last=_last(sections.get("last")),
        spread=read_spread(sections.get("spread")),
        references=read_references(sections.get("references"), settled),
        released=released,
    )
    if sweep.has_script and by == BY_DEFAULT:
        sweep = replace(sweep, by="validation_loss")
    if across is None:
        sweep = replace(sweep, across=_unknown_to_a_defender(sweep))
    if "seed" in sweep.base and "seeds" not in sections:
        sweep = replace(sweep, seeds=_seeds([sweep.base["seed"]]))
    _check(sweep)
    if sweep.is_personal and not names_a_criterion:
        sweep = replace(sweep, by=f"{PERSONAL}validation_loss")
    return sweep


def _unknown_to_a_defender(sweep: Sweep) -> list[str]:
    """The axes of the attack, unless it is the attack that is tuned."""
    if any(key.partition(".")[0] == "attack" for key in sweep.tune):
        return []
    return [key for key in sweep.axes if key.partition(".")[0] == "attack"]


def _check(sweep: Sweep) -> None:
    sizes = (math.prod(map(len, grid.values())) for grid in sweep.grids)
    count = sum(size * len(sweep.own_seeds.get(place, sweep.seeds)) for place, size in enumerate(sizes))
    if count <= MOST_CELLS:  # or listing them would take too long
        count = sum(len(seeds) for _, seeds in sweep.seeded_points())
    if count * math.prod(map(len, sweep.tune.values())) > MOST_CELLS:
        raise BadSetting(f"This sweep has more than {MOST_CELLS:,} cells. Split it, or thin its grid.", "grid")
    if not (sweep.by.startswith(ON_VALIDATION) or (sweep.has_script and "val" in sweep.by)):
        criteria = "local_validation_loss, local_validation_accuracy or another column on the validation data"
        if sweep.has_script:
            criteria = "a figure that the script logs on held-out training data, with val in its name"
        raise BadSetting(f"Tuning goes by {criteria}, never by the test set. Change `by:`.", "tune")
    if sweep.better not in (None, "higher", "lower"):
        raise BadSetting("`better:` is higher or lower.", "tune")
    if strays := [key for key in sweep.across if key not in sweep.swept] + [k for k in sweep.tune if k in sweep.swept]:
        problem = "`across` must name axes of the grid, and a tuned setting must not be one."
        raise BadSetting(f"{strays[0]}: {problem}", "tune")
    for key in {*sweep.base, *sweep.swept, *sweep.tune} & {*INVOCATION, "json"} | {*sweep.swept, *sweep.tune} & {
        "seed"
    }:
        raise BadSetting(f"{key} cannot be set here. Use `seeds:`, or the flags of `launch sweep`.", key)
    if REFERENCE in (*sweep.swept, *sweep.tune):
        raise BadSetting("References have a section of their own, as in `references: [alone]`.", REFERENCE)
    owners = (*COMPONENTS, "script", "privacy")
    for key in (key for key in (*sweep.swept, *sweep.tune) if "." in key and key.partition(".")[0] not in owners):
        problem = f"{key} cannot be varied by itself: only a component, a script and privacy have options."
        raise BadSetting(f"{problem} List whole values, as in `link: [delay=1ms, delay=20ms]`.", key)
    experiments = [sweep.experiment(point) for point in sweep.points() if REFERENCE not in point]
    if len({each.script is None for each in experiments}) > 1:
        problem = "Some of these cells have a script and some the built-in loop, whose columns mean other things."
        raise BadSetting(f"{problem} Make a sweep of each.", "grid")
    if all(each.privacy == NONE for each in experiments) and any(key.startswith("privacy.") for key in sweep.swept):
        raise BadSetting("This sweep varies an option of privacy, and has none. Add `privacy: epsilon=3`.", "grid")
    ruled = [each for each in experiments if expected_profile(each).aggregates]
    if not ruled and any(key.partition(".")[0] == "rule" for key in sweep.swept):
        raise BadSetting("This sweep varies the rule, and none of its algorithms takes one. Leave that out.", "grid")
    for experiment in experiments:
        try:
            check_baseline(experiment)
        except BadInput as error:
            raise BadSetting(f"{error} To keep it for other algorithms, give this one its own grid.", "grid") from error
    if len(set(map(forgers, ruled))) > 1 and not all(each.rule for each in ruled):
        problem = "This sweep varies byz, and the default rule would change with it."
        raise BadSetting(f"{problem} Name the `rule`, and to keep its b too, the `tolerance`.", "grid")
    for key in sweep.tune:
        if not any(applies(experiment, key) for experiment in experiments):
            raise BadSetting(f"No cell has {key} to tune. Check the spelling, and name the component.", "tune")
    if sweep.tune and not all(experiment.validation or experiment.script for experiment in experiments):
        raise BadSetting("Tuning needs held-out data. Leave `validation` out, or set it above 0.", "tune")
    for point in sweep.points():
        if REFERENCE in point:
            _check_reference(sweep, point)
        for candidate in sweep.candidates(point):
            sweep.experiment(point | candidate)


def _check_reference(sweep: Sweep, point: Given) -> None:
    name = point[REFERENCE]
    try:
        for key in sweep.references[name].settings.keys() & {*INVOCATION, "json", "seed", "seeds"}:
            raise BadInput(f"{key} cannot be set here: a reference runs on the seeds of the grid. Leave it out.")
        experiment = sweep.experiment(point)
        if experiment.script and baseline_profile(experiment):
            raise BadInput("It needs the built-in loop, and this sweep runs a script. Remove it from `references`.")
        check_baseline(experiment)
        if (experiment.script is None) == sweep.has_script:
            raise BadInput("Its columns would mean other things than the grid's. Use a script in both, or in neither.")
        needs_a_rule = expected_profile(experiment).aggregates and forgers(experiment) and "rule" in sweep.swept
        if needs_a_rule and not experiment.rule:
            raise BadInput("It is attacked, and takes no rule from the grid. Name its `rule`.")
    except BadInput as error:
        raise BadSetting(f"The reference {name} cannot run. {error}", "references") from None


def _mapping(value: Any, section: str) -> Given:
    if not isinstance(value or {}, Mapping):
        raise BadSetting(f"`{section}:` needs indented `key: value` lines below it.", section)
    plain = {f"{component}.{option}": option for component, option in SHORTHANDS.items()}
    given = {key_of(_text(name)): each for name, each in (value or {}).items()}
    return {plain.get(key, key): each for key, each in given.items()}


def _baseline(raw: Any) -> dict[str, str]:
    """A value that is given without its setting has the key ""."""
    if raw is None:
        return {}
    given = _mapping(raw, "baseline") if isinstance(raw, Mapping) else {"": raw}
    if any(isinstance(value, list | Mapping) for value in given.values()):
        raise BadSetting("`baseline:` takes one value for each setting, as in `baseline: {rule: ios}`.", "baseline")
    return {key: _text(value) for key, value in given.items()}


def _labels(raw: Any, setting: str = "") -> Iterator[tuple[str, str]]:
    for key, label in _mapping(raw, "labels").items():
        if isinstance(label, Mapping) and not setting:
            yield from _labels(label, key)
        elif label is None or isinstance(label, list | Mapping) or not 0 < len(str(label).strip()) <= MOST_LETTERS:
            advice = "Put it in quotes if it starts with a sign such as &, * or [, or holds a #."
            raise BadSetting(f"The label of {key} must be text of up to {MOST_LETTERS} letters. {advice}", "labels")
        else:
            yield f"{setting}={key}" if setting else key, " ".join(str(label).split())


def _last(raw: Any) -> int:
    text = str(1 if raw is None else raw).strip()
    if not text.isdecimal() or not 0 < float(text) < 1e9:
        raise BadSetting("`last:` takes how many evaluations to average, such as 10.", "last")
    return int(text)


def read_spread(raw: Any) -> Spread:
    """The section `spread:`, or the flag of that name."""
    text = "interval" if raw is None else " ".join(str(raw).lower().split())
    if text not in SPREADS:
        raise BadSetting("`spread` is std, for the standard deviation, or interval, for the 95% interval.", "spread")
    return SPREADS[text]


def _text(value: Any) -> str:
    """An object goes by the name that it has in a grid."""
    if callable(value):
        return str(value.__name__) if is_ours(getattr(value, "__module__", "")) else store.keep(value)
    return "" if value is None else str(value)


def _grid(raw: Given, settled: Settled, section: str) -> Grid:
    """A data set may itself be a tuple of arrays."""
    lists = {key: [each] if key == "dataset" and not isinstance(each, list) else each for key, each in raw.items()}
    grid = {key: [settled(key, value) for value in _listed(each)] for key, each in lists.items()}
    for key, values in grid.items():
        if not values:
            raise BadSetting(f"{key} has no values in `{section}:`. List some, or remove it.", key)
    return grid


def _seeds(raw: Any) -> list[int]:
    try:
        seeds = list(map(int, _listed(raw)) if _is_list(raw) else range(min(int(raw or 1), MOST_CELLS + 1)))
    except (TypeError, ValueError):
        seeds = []
    if not seeds or min(seeds) < 0 or len(set(seeds)) < len(seeds):
        raise BadSetting("`seeds:` takes a count, such as 5, or a list of different seeds, such as [1, 7].", "seeds")
    return seeds


def _listed(value: Any) -> list[Any]:
    values = value.tolist() if hasattr(value, "tolist") else value
    return list(values[: MOST_CELLS + 1]) if _is_list(values) else [values]


def _is_list(value: Any) -> bool:
    return isinstance(value, list | tuple | range) or getattr(value, "ndim", 0) > 0
