"""Rules in the order of their worst cases, as rows and as a page."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

from byzmesh.runlog.records.metrics import SUCCESS
from byzmesh.runlog.results.stats import Estimate, Row, difference, estimate
from launcher.studies.audit import tables
from launcher.studies.audit.bench import Bench, Defence
from launcher.studies.audit.search import Contest, Finding
from launcher.terminal.tables import table_of

OVERALL = "overall"


@dataclass(frozen=True)
class Standing:
    """One rule in one scenario, or its mean over several. Each list has a value per seed."""

    defence: Defence
    values: list[float]
    findings: list[Finding]

    def minus(self, other: "Standing") -> Estimate:
        """The difference, paired by seed."""
        return difference(self.values, other.values)

    def mean_of(self, name: str) -> Estimate:
        """Of another figure of the findings, first over the scenarios."""
        by_seed = zip(*(getattr(finding, name) for finding in self.findings), strict=True)
        return estimate(estimate(values).mean for values in by_seed)


def rank(bench: Bench, standing: Standing, board: Sequence[Standing]) -> int:
    """One more than the number of rules that the paired intervals show to be better."""
    return 1 + sum(tables.verdict(bench, other.minus(standing)) == "better" for other in board)


def ordered(bench: Bench, found: Mapping[Contest, Finding]) -> list[Standing]:
    """A standing for each rule, the best first."""
    board = []
    for defence in dict.fromkeys(contest.defence for contest in found):
        findings = [finding for contest, finding in found.items() if contest.defence == defence]
        board.append(
            Standing(defence, list(map(fmean, zip(*(each.values for each in findings), strict=True))), findings)
        )
    return sorted(board, key=lambda standing: -bench.yardstick.sign * fmean(standing.values))


def numbers(bench: Bench, name: str, board: list[Standing]) -> list[Row]:
    """One board's rows of leaderboard.csv."""
    rows = []
    for standing, below in zip(board, [*board[1:], None], strict=True):
        row = {"scenario": name, "rank": rank(bench, standing, board), "rule": tables.name_of(bench, standing.defence)}
        row |= tables.with_margin(bench.yardstick.name, estimate(standing.values))
        row[f"lowest_agent_{bench.yardstick.name}"] = standing.mean_of("lowest").mean
        row |= tables.with_margin("minus_next", standing.minus(below) if below else estimate([]))
        row |= tables.with_margin("price", standing.mean_of("price"))
        row |= tables.with_margin(SUCCESS, standing.mean_of("success"))
        row |= tables.with_margin(f"unattacked_{SUCCESS}", standing.mean_of("control"))
        row["diverged"] = sum(finding.diverged for finding in standing.findings)
        row["dataset"] = bench.data_name
        if name != OVERALL:
            (finding,) = standing.findings
            row |= tables.numbers(bench, Contest(standing.defence, finding.jobs[0].scenario), finding)
        rows.append(row)
    return rows


def _texts(bench: Bench, board: list[Standing]) -> list[Row]:
    name, rows = bench.yardstick.name, []
    for standing, below in zip(board, [*board[1:], None], strict=True):
        row = {"rank": rank(bench, standing, board), "rule": tables.name_of(bench, standing.defence)}
        row[name] = tables.text(name, estimate(standing.values))
        row["worst agent"] = tables.text(name, standing.mean_of("lowest"))
        row["to the next"] = tables.text(name, standing.minus(below), True) if below else ""
        row["diverged"] = sum(finding.diverged for finding in standing.findings)
        row |= {"price": tables.text(name, standing.mean_of("price"))}
        if standing.findings[0].backdoor:
            row["backdoor"] = tables.text(SUCCESS, standing.mean_of("success"))
            row["without attackers"] = tables.text(SUCCESS, standing.mean_of("control"))
        rows.append(
            row | ({"attack": tables.attack_of(bench, standing.findings[0])} if len(standing.findings) == 1 else {})
        )
    return rows


def report(bench: Bench, boards: dict[str, list[Standing]], tuning: list[Row], notes: list[str]) -> None:
    """Write the page, and show the overall board in the terminal."""
    from byzmesh.runlog.records import show
    from byzmesh.runlog.reports.study_page import Part, write_page
    from launcher.studies.audit.page import LIMIT

    runner = bench.runner
    texts = {name: _texts(bench, board) for name, board in boards.items()}
    overall = (
        "The mean over the scenarios that meet every rule's conditions. A rule's rank is one more than the number "
    )
    overall += "of rules that the paired intervals show to be better. The price is what it loses against mean when "
    overall += "nobody attacks, and the last columns say how often a backdoor's trigger works, in percent."
    parts = [Part(name, overall if name == OVERALL else "", rows=rows) for name, rows in texts.items()]
    shown = [
        {key: show(key, value) if key.startswith("val") else value for key, value in row.items()} for row in tuning
    ]
    if shown:
        parts.append(
            Part("Radii", "Each in its worst case on validation data, as a mean over the scenarios.", rows=shown)
        )
    parts.append(Part("The scenarios", "", rows=list(map(tables.described, bench.effort.scenarios))))
    intro = [*tables.method(bench), LIMIT, runner.made_with]
    write_page(runner.out / "report.html", "Leaderboard", intro, parts, [*notes, *runner.remarks], runner.paths)
    for note in notes:
        runner.display.warn(note)
    rows = [dict(list(row.items())[:6]) for row in texts[OVERALL]]
    title = f"Overall, on {bench.data_name}"
    runner.display.show([table_of(title, rows, most=len(rows))], f"Report: {runner.out / 'report.html'}")
