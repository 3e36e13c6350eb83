"""What a person reads first: the honest agents' own models, the worst agent, and the average model beside them.

A *measure* is a column of the average model, such as `test_accuracy`. The other two have a prefix before it.
A personal measure, such as `personal_test_accuracy`, has no average model. Those lead in a run with `--local`.
A measure of leakage, such as `membership_auc`, is a mean over victims, with the worst of those and a control.
A script's measures are the names that it logs, each with the least and the greatest value beside its mean.
"""

import re
from collections.abc import Collection, Iterable

from byzmesh.learning.metrics import Better
from byzmesh.runlog.records.leakage import (
    CONTROL,
    FALSE_ALARMS,
    MEMBERSHIP,
    MEMBERSHIP_AUC,
    MEMBERSHIP_TPR,
    RECONSTRUCTION,
    RELATIVE,
)
from byzmesh.runlog.records.metrics import EPSILON, PERSONAL, SUCCESS, Facts, show

OWN, WORST, AVERAGE = "own models", "worst agent", "average model"
_PREFIXES = {OWN: "local_", WORST: "worst_", AVERAGE: ""}
_LEAKS = {MEMBERSHIP_AUC: "membership AUC", MEMBERSHIP_TPR: f"membership TPR (%) at {FALSE_ALARMS:.0%} FPR"}
_OWNERS = {OWN: "own models'", WORST: "worst agent's", AVERAGE: "average model's"}
VICTIMS, WORST_VICTIM, ITS_CONTROL = "victims' mean", "worst victim", "control"
OF_VICTIMS = {VICTIMS: "", WORST_VICTIM: "worst_", ITS_CONTROL: CONTROL}
CALL, LEAST, GREATEST = "call", "min_", "max_"
SPREAD = {"mean": "", "least": LEAST, "greatest": GREATEST}
MOST_LEADING = 3
_HIGHER = re.compile(
    r"(?<![a-z])(acc(uracy)?|auc|auroc|f1|r2|top[15]|bleu|rouge.?|iou|miou|dice|precision|recall)(?![a-z])"
)
_LOWER = re.compile(rf"(?<![a-z])(loss|err(or)?|perplexity|ppl|nll|r?mse|mae|wer|cer|{SUCCESS})(?![a-z])")
_MEASURE = re.compile(rf"(train|test|validation)_.+|gap|generalization_error|{SUCCESS}")


def columns_of(rows: Iterable[Facts]) -> list[str]:
    """Those that any of the rows has, in order."""
    return list(dict.fromkeys(key for row in rows for key in row))


def is_of_a_script(columns: Collection[str]) -> bool:
    """Whether these are a script's columns."""
    return CALL in columns and ("local_test_loss" not in columns or bool(logged(columns)))


def logged(columns: Collection[str]) -> list[str]:
    """A script's measures."""
    return [column for column in columns if LEAST + column in columns and GREATEST + column in columns]


def direction_of(name: str) -> Better | None:
    """Which way a script's measure is better, if the usual words in its name say so. A gap has no direction."""
    higher, lower = (bool(words.search(name.lower())) for words in (_HIGHER, _LOWER))
    if higher == lower or "generalization" in name.lower() or "gap" in name.lower():
        return None
    return "higher" if higher else "lower"


def sides(measure: str, columns: Collection[str]) -> dict[str, str]:
    """The columns that a measure has, by whose model they describe."""
    if is_of_a_script(columns):
        named = {whose: prefix + measure for whose, prefix in SPREAD.items()}
    elif measure.removeprefix(RELATIVE) in leaked(columns):
        named = {whose: prefix + measure for whose, prefix in OF_VICTIMS.items()}
    elif measure.startswith(("site_test_", PERSONAL)):  # only an agent has a site, or a mix of classes
        named = {OWN: measure, WORST: f"worst_{measure}"}
        if measure.startswith(f"{PERSONAL}validation_"):
            del named[WORST]
    else:
        named = {whose: prefix + measure for whose, prefix in _PREFIXES.items()}
        if not measure.startswith(("test_", SUCCESS)):
            del named[WORST]  # a plug-in may have logged that name
    return {whose: column for whose, column in named.items() if column in columns}


def tested(columns: Collection[str]) -> list[str]:
    """The measures of the metrics on the test set. A logged `test_f` is none, since it has no `local_test_f`."""
    if is_of_a_script(columns):
        return logged(columns)
    own = [column for column in columns if column.startswith("local_test_") and column != "local_test_loss"]
    return [column.removeprefix("local_") for column in own]


def personal(columns: Collection[str]) -> list[str]:
    """The personal measures on the test set, with the loss last."""
    if is_of_a_script(columns):
        return []
    return [PERSONAL + measure for measure in (*tested(columns), "test_loss") if PERSONAL + measure in columns]


def leaked(columns: Collection[str]) -> list[str]:
    """The measures of what listeners learned. A value that was logged under such a name has no control."""
    if is_of_a_script(columns):
        return []
    return [measure for measure in (*MEMBERSHIP, *RECONSTRUCTION) if CONTROL + measure in columns]


def has_personal_models(summary: Facts) -> bool:
    """Whether a run's personal measures lead: it keeps tensors at home, or its agents hold sites and choose peers."""
    choose_by_site = "site_test_loss" in summary and any(agent.get("chosen") for agent in summary.get("agents", ()))
    return bool((summary.get("local") or choose_by_site) and personal(summary))


def leading(columns: Collection[str], is_personal: bool = False) -> list[str]:
    """The first metric, the loss if no metric leads that can name a worst agent, a backdoor's success, and leakage."""
    if is_of_a_script(columns):
        ranked = sorted(logged(columns), key=_rank)
        return ranked[:1] or ["consensus_error"]
    candidates = personal(columns) if is_personal else []
    candidates = candidates or [*tested(columns), "test_loss"]
    measures = candidates[:1]
    if len(candidates) > 1 and WORST not in sides(measures[0], columns):
        measures.append(candidates[-1])
    if f"local_{SUCCESS}" in columns:
        measures.append(SUCCESS)
    return measures + leaked(columns)


def headline(columns: Collection[str], is_personal: bool = False) -> list[str]:
    """The columns that a table shows unless it is told."""
    if is_of_a_script(columns):
        return list(dict.fromkeys([*leading(columns), *logged(columns)]))[:MOST_LEADING]
    measures = [measure for measure in leading(columns, is_personal) if measure not in leaked(columns)]
    shown = [column for measure in measures for column in sides(measure, columns).values()]
    for measure in leaked(columns):  # with all their sides, they would crowd the rest out
        shown += [measure, CONTROL + measure] if measure == MEMBERSHIP_AUC else [measure]
    return shown


def titles(columns: Collection[str]) -> dict[str, str]:
    """For the columns that a measure has, words that say whose model each describes."""
    if is_of_a_script(columns):
        names = ((whose, prefix, name) for name in logged(columns) for whose, prefix in SPREAD.items())
        return {prefix + name: f"{whose} {words(name)}" if prefix else words(name) for whose, prefix, name in names}
    found = {}
    for measure in columns:
        if _MEASURE.fullmatch(measure) and f"local_{measure}" in columns:
            for whose, column in sides(measure, columns).items():
                found[column] = f"{_OWNERS[whose]} {words(measure)}"
    for measure in personal(columns):
        found[measure] = words(measure)
        if worst := sides(measure, columns).get(WORST):
            found[worst] = f"{_OWNERS[WORST]} {words(measure)}"
    for measure in leaked(columns):
        found[measure] = title = _LEAKS.get(measure, words(measure))
        found[f"worst_{measure}"] = f"{WORST_VICTIM}'s {title}"
        found[CONTROL + measure] = f"control of the {title}"
    return found


def words(column: str) -> str:
    """A column's name without its underscores."""
    return column.replace("_", " ")


def side_by_side(measure: str, row: Facts) -> dict[str, str]:
    """A measure's figures in one row, as text, by whose model they describe."""
    return {whose: show(column, row[column]) for whose, column in sides(measure, row).items()}


def sentences(row: Facts) -> list[str]:
    """A sentence for each leading measure."""
    said = []
    measures = leading(row, has_personal_models(row))
    if has_personal_models(row) and row[measures[0]] is None:
        measures += leading(row)
    for measure in dict.fromkeys(measures):
        figures = ", ".join(f"{whose} {text}" for whose, text in side_by_side(measure, row).items())
        name = words(measure)
        said.append(f"{name[0].upper()}{name[1:]}: {figures}.")
    if row.get("privacy"):
        said.append(f"Privacy: ε = {show(EPSILON, row[EPSILON])} at δ = {row['privacy']['delta']:g}.")
    return said


def on_averaging(summary: Facts) -> str:
    """What the average model is in a run with `--local`. Empty for any other."""
    if not summary.get("local") or summary["round"] is None:
        return ""
    return (
        "The average model, which model.pt holds, also averages the tensors that --local kept at home. "
        "An agent's own is results.state_dict(agent)."
    )


def table(summary: Facts) -> list[Facts]:
    """A row of text per measure of a run, the leading ones first. The worst figure comes with its agent."""
    if is_of_a_script(summary):
        names = dict.fromkeys([*leading(summary), *logged(summary), "consensus_error"])
        return [{"metric": name} | dict.fromkeys(SPREAD, "") | side_by_side(name, summary) for name in names]
    by_site = [key for key in summary if key.startswith("site_test_")]  # they are the personal ones by another name
    if has_personal_models(summary):
        measures = [*leading(summary, is_personal=True), *personal(summary), *tested(summary), "test_loss"]
        measures += [key for key in summary if key.startswith(f"{PERSONAL}validation_")]
    else:
        measures = [*leading(summary), *tested(summary), "test_loss"]
        measures += by_site or [measure for measure in personal(summary) if summary[measure] is not None]
    measures += [key for key in summary if _MEASURE.fullmatch(key) and key.startswith(("validation_", "train_"))]
    measures += ["gap", "generalization_error", "label_shift", "consensus_error"]
    rows = []
    for measure in dict.fromkeys(measures):
        if measure in summary and measure not in leaked(summary):
            row = {"metric": measure} | dict.fromkeys(_PREFIXES, "") | side_by_side(measure, summary)
            if row[WORST]:
                row[WORST] += _who(summary, measure)
            rows.append(row)
    if summary.get("privacy"):
        rows.append({"metric": EPSILON} | dict.fromkeys(_PREFIXES, "") | {WORST: show(EPSILON, summary[EPSILON])})
    return rows


def _rank(name: str) -> tuple[bool, bool, bool]:
    """Figures of quality first; of those, the ones on held-out data; and of those, an accuracy or its like."""
    return not direction_of(name), "train" in name.lower(), direction_of(name) != "higher"


def _who(summary: Facts, measure: str) -> str:
    """Empty if all agents are alike."""
    worst = summary[f"worst_{measure}"]
    found = [n for n in summary["covers"] if summary["agents"][n][measure] == worst]
    return f" (agent {found[0]})" if 0 < len(found) < len(summary["covers"]) else ""
