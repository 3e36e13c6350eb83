"""What the audit of one rule shows, on its page and in the terminal."""

from collections.abc import Iterator, Mapping, Sequence

from rich.table import Table

from byzmesh.runlog.records import show
from byzmesh.runlog.records.metrics import SUCCESS
from byzmesh.runlog.reports.charts import as_url, styled
from byzmesh.runlog.reports.study_charts import worst_case_chart
from byzmesh.runlog.reports.study_page import Part
from byzmesh.runlog.results.stats import Row, estimate
from launcher.studies.audit.bench import Bench, Job
from launcher.studies.audit.probes import Probe
from launcher.studies.audit.scenarios import Scenario
from launcher.studies.audit.search import Finding
from launcher.studies.audit.tables import attack_of, described, text, verdict
from launcher.terminal.tables import table_of

Findings = Mapping[Scenario, Finding]
LIMIT = "This says what was tried, and no more: another attack, task or graph, or more rounds, may do more harm."


def conclusions(bench: Bench, probes: Sequence[Probe], findings: Findings) -> Iterator[str]:
    """What the user should not miss."""
    if failed := [probe.name for probe in probes if probe.answer == "no"]:
        yield f"On drawn inputs it fails these probes: {', '.join(failed)}."
    for answer in (probe.answer for probe in probes if probe.name == "rho" and probe.answer != "not run"):
        if float(answer.removeprefix("over ")) > 1.01:
            yield f"Attackers took its result {answer} times as far from the honest mean as any honest model was."
    verdicts = {each.name: verdict(bench, found.minus(found.against["alone"])) for each, found in findings.items()}
    for kind, words in (("worse", "worse than"), ("not told apart", "no better than"), ("better", "better than")):
        if names := [name for name in verdicts if verdicts[name] == kind]:
            why = ", as far as the intervals tell," if kind == "not told apart" else ""
            yield f"Under its worst attack it is{why} {words} training alone in: {', '.join(names)}."
    if diverged := sum(found.diverged for found in findings.values()):
        yield f"{diverged} of the {len(findings) * bench.effort.seeds} runs of the worst attacks diverged."
    backdoored = {each.name: found for each, found in findings.items() if found.backdoor}
    for name in sorted(backdoored, key=lambda name: -backdoored[name].gain.mean)[:1]:
        planted = estimate(backdoored[name].success).mean
        plain = estimate(backdoored[name].control).mean
        yield f"The best backdoor, in {name}, had a success of {planted:.1%}, against {plain:.1%} without attackers."


def terminal_tables(bench: Bench, probes: Sequence[Probe], findings: Findings) -> Iterator[Table]:
    """Narrow enough for 80 columns."""
    if probes:
        yield table_of("On drawn inputs", [{"question": each.question, "answer": each.answer} for each in probes])
    name = bench.yardstick.name
    worst = [_picked(row, "attack", name, "worst agent", "diverged") for row in _worst(bench, findings)]
    yield table_of(f"The worst attack, on the agents' own models ({bench.data_name})", worst)
    yield table_of("Its paired difference to", _differences(bench, findings))
    yield table_of(
        "The price, and backdoors",
        [_picked(row, "price", "success", "without attackers") for row in _costs(bench, findings)],
    )


@styled()
def parts(bench: Bench, probes: Sequence[Probe], findings: Findings) -> list[Part]:
    """The sections of the page."""
    return list(_parts(bench, probes, findings))


def _parts(bench: Bench, probes: Sequence[Probe], findings: Findings) -> Iterator[Part]:
    name = bench.yardstick.name
    series = {"its worst attack": [estimate(found.values) for found in findings.values()]}
    for key, words in (
        ("reference", "the reference's worst attack"),
        ("alone", "alone"),
        ("absent", "attackers absent"),
    ):
        series[words] = [estimate(found.against[key]) for found in findings.values()]
    chart = as_url(worst_case_chart([each.name for each in findings], series, name))
    caption = (
        "The figures are those of the agents' own models. The worst agent is the one that is worst off in each seed."
    )
    yield Part("The worst attack in each scenario", caption, chart, _worst(bench, findings))
    caption = "The worst attack's figure, minus that of: every agent training alone; the same rule with the attackers "
    caption += "absent, and so with b = 0; and the reference rule under its own worst attack. Each pair has the same "
    caption += "shards and batches."
    if not bench.plan.profile.aggregates:
        caption += " The reference, and mean below, run under dsgd."
    yield Part("Paired differences", caption, rows=_differences(bench, findings))
    caption = "The price is what the rule loses against mean when all agents are honest and still assume b attackers. "
    caption += "Success is the percentage of triggered samples that the agents' own models put in the target class, "
    caption += "under the form of backdoor that did best on validation data, and when nobody attacks."
    yield Part("The price, and backdoors", caption, rows=_costs(bench, findings))
    if probes:
        caption = "With no training, on small models. Yes means that no counterexample was found. ρ is the result's "
        caption += "distance from the honest models' plain mean, over their own largest: a search gives a lower bound."
        rows = [{"question": each.question, "answer": each.answer, "example": each.example} for each in probes]
        yield Part("On drawn inputs", caption, rows=rows)
    jobs = [(each, job) for each, found in findings.items() for job in (found.jobs[0], found.backdoor) if job]
    rows = [{"scenario": each.name, "command": bench.command(job)} for each, job in jobs]
    caption = f"Each is seed 0. Add --seed 1 and so on for the others, and read {bench.yardstick.column('test')}."
    caption += " Files have only their names here, and audit.csv has each command with its full paths."
    yield Part("The commands that repeat it", caption, rows=rows)
    caption = f"The {name} on validation data under each attack, in the last stage that it reached. A stage has more "
    caption += "rounds than the one before, so compare only within one."
    if bench.plan.script:
        caption = f"The {name} under each attack, in the last stage that it reached. Each stage has another seed."
    yield Part("What was tried", caption, rows=_tried(bench, findings))
    caption = "Honest agents get equal shards by dirichlet-equal, and each attacker a random sample."
    yield Part("The scenarios", caption, rows=list(map(described, findings)))


def _picked(row: Row, *keys: str) -> Row:
    return {key: row[key] for key in ("scenario", *keys) if key in row}


def _worst(bench: Bench, findings: Findings) -> list[Row]:
    name = bench.yardstick.name
    return [
        {"scenario": each.name, "attack": attack_of(bench, found), name: text(name, estimate(found.values))}
        | {"worst agent": text(name, estimate(found.lowest)), "diverged": f"{found.diverged} of {len(found.values)}"}
        for each, found in findings.items()
    ]


def _differences(bench: Bench, findings: Findings) -> list[Row]:
    reference = " or ".join(dict.fromkeys(each.reference for each in findings))
    words = {"alone": "training alone", "absent": "attackers absent", "reference": f"the reference, {reference}"}
    return [
        {"scenario": each.name}
        | {words[key]: text(bench.yardstick.name, found.minus(values), True) for key, values in found.against.items()}
        for each, found in findings.items()
    ]


def _costs(bench: Bench, findings: Findings) -> list[Row]:
    rows = []
    for each, found in findings.items():
        rows.append({"scenario": each.name, "price": text(bench.yardstick.name, estimate(found.price))})
        if found.backdoor:
            rows[-1]["attack"] = bench.label("attack", str(found.backdoor.attack))
            rows[-1]["success"] = text(SUCCESS, estimate(found.success))
            rows[-1]["without attackers"] = text(SUCCESS, estimate(found.control))
    return rows


def _tried(bench: Bench, findings: Findings) -> list[Row]:
    def cell(stages: list[dict[str, Job]], attack: str) -> str:
        reached = sum(attack in stage for stage in stages)
        job = stages[reached - 1][attack]
        value = bench.yardstick.mean(bench.outcomes[job], "validation")
        return f"{'diverged' if value is None else show(bench.yardstick.name, value / bench.unit)} (stage {reached})"

    return [
        {"attack": bench.label("attack", attack)}
        | {each.name: cell(found.screening.stages, attack) for each, found in findings.items()}
        for attack in next(iter(findings.values())).screening.stages[0]
    ]
