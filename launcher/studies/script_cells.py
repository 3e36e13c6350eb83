"""What a study does otherwise for cells that run a user's script: its arguments as axes, and its rows as curves."""

import re
from dataclasses import replace
from typing import Any

from byzmesh.core.plugins import store
from byzmesh.core.script import Script
from byzmesh.runlog.results import headline
from byzmesh.runlog.results.stats import Row
from launcher.config.experiment import Experiment
from launcher.config.inputs import script_of
from launcher.config.spelling import BadSetting, key_of
from launcher.results import Results

_TOTALS = ("round", "consensus_error", "bytes_sent", "seconds")


def with_argument(experiment: Experiment, option: str, value: Any) -> Experiment:
    """`script.batch_size: 64` gives the script `--batch-size=64`, in place of any value that its command has."""
    script = script_of(experiment)
    if script is None:
        raise BadSetting(f"script.{option} needs a script. Name one under `base:`.", f"script.{option}")
    if value is None or isinstance(value, list | tuple | dict):
        advice = "For a flag without a value, or with several, list whole commands under `script:` instead."
        raise BadSetting(f"script.{option} takes one value at a time. {advice}", f"script.{option}")
    flag, kept = _flag(script, option), list(script.arguments)
    for place in reversed([place for place, each in enumerate(kept) if each.partition("=")[0] == flag]):
        has_value_after = kept[place] == flag and not "".join(kept[place + 1 : place + 2]).startswith("--")
        del kept[place : place + 1 + has_value_after]
    return experiment.replace(script=str(replace(script, arguments=[*kept, f"{flag}={value}"])))


def argument_of(experiment: Experiment, option: str) -> str | None:
    """The value that `with_argument` has set."""
    pairs = (each.partition("=") for each in Script.parse(str(experiment.script)).arguments)
    return next((value for flag, equals, value in pairs if equals and key_of(flag) == key_of(option)), None)


def _flag(script: Script, option: str) -> str:
    """A sweep's keys have one spelling, and a script's flags any. The command shows which, or else the code."""
    given = [each.partition("=")[0] for each in script.arguments if each.startswith("-")]
    code = b"\n".join(store.sources(script.code).values()).decode(errors="replace")
    for flag in (*given, *re.findall(r"""["'](--?[A-Za-z][\w-]*)["']""", code)):
        if key_of(flag) == option.lstrip("_"):
            return flag
    return f"--{option.lstrip('_')}"


def words_in(experiment: Experiment) -> set[str]:
    """Those of its script's code, in lower case. The names that it logs are mostly among them."""
    script = script_of(experiment)
    code = b"\n".join(store.sources(script.code).values()) if script else b""
    return words_of(code.decode(errors="replace").lower())


def words_of(text: str) -> set[str]:
    """`val/loss` has two."""
    return set(re.findall(r"\w+", text))


def curve_of(results: Results) -> list[Row]:
    """Rows that line up between seeds. The last one has the run's final figures, whichever call logged each.

    Of several sets of names, only those that are logged as often as the leading one can share its rows.
    """
    summary, rows = results.summary, results.metrics
    names = headline.logged(summary)
    filled = {name: [row for row in rows if row[name] is not None] for name in names}
    rarer = {name: some for name, some in filled.items() if len(some) < len(rows)}
    leading = filled.get(headline.leading(summary)[0], [])
    spine = leading if len(leading) > 2 else max(filled.values(), key=len, default=[])
    curve = [dict(row) for row in (rows if summary["status"] == "diverged" else spine)]
    for name, some in rarer.items():
        for row, other in zip(curve, some, strict=True) if len(some) == len(curve) else ():
            row |= {column: other[column] for column in headline.sides(name, summary).values()}
    final = [*(column for name in names for column in headline.sides(name, summary).values()), *_TOTALS]
    last = curve.pop() if curve else {headline.CALL: 1}
    curve.append(last | {column: summary[column] for column in final} | {"honest_agents": len(summary["covers"])})
    return [row | {headline.CALL: place + 1} for place, row in enumerate(curve)]


def last_own_rows(results: Results) -> list[Row]:
    """What each honest agent logged last."""
    agents = (results.summary["agents"][n] for n in results.summary["covers"])
    return [{"round": agent["rounds"], "agent": agent["id"], **agent["logged"]} for agent in agents]
