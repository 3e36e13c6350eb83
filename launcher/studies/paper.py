"""`launch paper`: the ten figures of Ye, Sun and Ling (arXiv:2506.09438), each with a computed verdict."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from byzmesh.core import BadInput
from byzmesh.core.plugins.trust import takes_trust
from byzmesh.core.settings import RunSettings
from byzmesh.data.dataset import Unavailable
from byzmesh.runlog.results.describe import made_with
from byzmesh.runlog.results.stats import Row
from launcher.config.experiment import Experiment
from launcher.config.spelling import Given
from launcher.planning.data import data_folder
from launcher.results import Study
from launcher.studies.cells import Outcome
from launcher.studies.claims import CLAIMS, verdicts
from launcher.studies.folder import StudyMarker
from launcher.studies.grid import Sweep
from launcher.studies.outputs import notes, raise_failures, write_rows
from launcher.studies.runner import StudyRunner
from launcher.studies.slots import Slot, lay_out
from launcher.studies.sweep_rows import tabulate
from launcher.studies.sweepfile import STUDIES, read_sweep

MNIST = range(1, 6)
CIFAR = range(6, 11)
QUICK_SEEDS = 3
QUICK_MNIST = {"rounds": 200, "eval_every": 50}
QUICK_CIFAR = {"model": "mlp:hidden=32", "rounds": 100, "eval_every": 25, "samples": 200}
QUICK_CIFAR_SAMPLES = [25, 100, 400]
SMALL_CIFAR = {"model": "cnn", "rounds": 200, "eval_every": 100, "samples": 200, "batch_size": 16}


@takes_trust
def paper(
    figures: Iterable[int] = (),
    out: str | Path | None = None,
    *,
    quick: bool = False,
    small: bool = False,
    init: float | None = None,
    data_dir: str | Path | None = None,
    cifar: str | Path | None = None,
    device: str | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    old_cells: str | None = None,
    trust: bool = False,
    dry_run: bool = False,
    quiet: bool = False,
) -> Study:
    """Run the studies for the given figures, or for all that this machine can run. Returns the verdicts.

    `quick` scales all studies far down. `small` keeps the MNIST studies at full size, and trains a small cnn on
    CIFAR-10. `init` is the scale of the random starting model of the MNIST studies, in place of 0.1.
    """
    if quick and small:
        raise BadInput("--quick and --small are two sizes of the studies. Choose one.")
    numbers = set(figures)
    if strays := numbers - set(CLAIMS):
        raise BadInput(f"The paper has no figure {min(strays)}. Choose from 1 to 10.")
    size = ""
    if quick or small:
        size = "quick" if quick else "small"
    command = f"paper --{size}" if size else "paper"
    if init is not None:
        command += f" --init {_scale(init, numbers):g}"
    out = Path("runs", "-".join(command.replace("--", "").split())) if out is None else out
    marker = StudyMarker(command)
    cifar = cifar or (_part_of_cifar(data_dir) if size else None)
    sweeps = {}
    for number in sorted(numbers or CLAIMS):
        given: Given = {"data_dir": data_dir}
        if number in CIFAR:
            given |= {"device": device, "dataset": cifar}
        else:
            given["init"] = init
        sweeps[number] = study(number, quick, given, small)
    with StudyRunner(out, marker, jobs, scheduler, quiet, old_cells=old_cells) as runner:
        slots = _lay_out(sweeps, runner, optional=not numbers, affordable=bool(size) or device not in (None, "cpu"))
        cells = [slot.cell for each in slots.values() for slot in each]
        if dry_run:
            runner.announce(cells)
            return Study(runner.out, [])
        outcomes = runner.run(cells)
        findings = _write(runner, {n: (sweeps[n], slots[n]) for n in slots}, outcomes, size)
    raise_failures(outcomes)
    return Study(runner.out, findings)


def _scale(init: float, numbers: set[int]) -> float:
    if numbers and numbers.isdisjoint(MNIST):
        raise BadInput("--init is the start of figures 1 to 5, and none of those is asked for. Leave it out.")
    if not isinstance(scale := Experiment(init=init).init, float):
        raise BadInput(f"--init cannot be {init} here. Give the scale of a draw, such as 0 or 6.")
    return scale


def study(number: int, quick: bool, given: Given, small: bool = False) -> Sweep:
    """The sweep behind one figure, with the `given` settings on top, and scaled down as `paper` says."""
    sweep = read_sweep(STUDIES / f"figure-{number}.yaml")
    base = sweep.base | {key: value for key, value in given.items() if value is not None}
    if not (quick or (small and number in CIFAR)):
        return replace(sweep, base=base)
    smaller = {"samples": QUICK_CIFAR_SAMPLES} if number in CIFAR else {}
    grids = [{key: smaller.get(key, values) for key, values in grid.items()} for grid in sweep.grids]
    scaled: Given = SMALL_CIFAR
    if not small:
        scaled = QUICK_CIFAR if number in CIFAR else QUICK_MNIST
    return replace(sweep, base=base | scaled, grids=grids, seeds=sweep.seeds[:QUICK_SEEDS], own_seeds={})


def _part_of_cifar(data_dir: str | Path | None) -> Path | None:
    """A scaled-down study makes do with any CIFAR-10 archive in the data folder. Its figures name the file."""
    folder = data_folder(data_dir)
    return min(folder.glob("cifar-10*.tar.gz"), default=None) if folder else None


def _lay_out(
    sweeps: Mapping[int, Sweep], runner: StudyRunner, optional: bool, affordable: bool
) -> dict[int, list[Slot]]:
    slots = {n: lay_out(sweep, runner) for n, sweep in sweeps.items() if n in MNIST}
    if optional and not affordable:
        runner.display.warn("Leaving out figures 6 to 10: at full size they need a GPU. Add --device cuda, or --small.")
        return slots
    try:
        return slots | {n: lay_out(sweep, runner) for n, sweep in sweeps.items() if n in CIFAR}
    except Unavailable as error:
        if not optional:
            raise
        runner.display.warn(f"Leaving out figures 6 to 10: {error}")
        return slots


def _write(
    runner: StudyRunner, studies: Mapping[int, tuple[Sweep, list[Slot]]], outcomes: Mapping[str, Outcome], size: str
) -> list[Row]:
    from launcher.studies.paper_report import draw, terminal_table, write_report

    findings: list[Row] = []
    remarks = []
    for number, (sweep, slots) in studies.items():
        results, curves = tabulate(slots, outcomes)
        if any(row["status"] == "failed" for row in results):
            remarks.append(f"Figure {number} is not drawn, since cells failed. Any in the folder is an earlier one.")
            runner.display.warn(remarks[-1])
            continue
        stem = runner.out / f"figure-{number}"
        is_scaled = size == "quick" or (size == "small" and number in CIFAR)
        setup = _setup(sweep, outcomes[slots[0].cell.key], is_scaled)
        facts = {"dataset": results[0]["dataset"], "quick": size == "quick", "scaled_down": is_scaled}
        made = made_with(each for slot in slots for each in outcomes[slot.cell.key].made_with or [None])
        own = [row | facts | {"setup": setup, "made_with": made} for row in verdicts(number, results)]
        write_rows(stem.with_suffix(".csv"), [row | facts for row in curves])
        write_rows(stem.with_name(f"{stem.name}-verdicts.csv"), own)
        data = f"{results[0]['dataset']} {runner.mixture}".strip()
        draw(number, results, curves, setup if is_scaled else "", data, stem)
        findings += own
    title = f"The paper's figures ({size})" if size else "The paper's figures"
    write_report(runner, title, [*remarks, *notes(outcomes, 3)])
    heading = f"Verdicts ({size}: scaled down)" if size else "Verdicts"
    runner.display.study(heading, terminal_table(findings), runner.out)
    return findings


def _setup(sweep: Sweep, outcome: Outcome, is_scaled: bool) -> str:
    settings = RunSettings(**outcome.settings)
    facts = [outcome.dataset, settings.model, f"{settings.rounds:,} rounds"]
    if "beta" not in sweep.axes:
        facts.append(f"β = {settings.beta:g}")
    if "samples" not in sweep.axes and settings.samples:
        facts.append(f"Z = {settings.samples}")
    if isinstance(settings.init, float):
        facts.append(f"from a draw of scale {settings.init:g}" if settings.init else "from zeros")
    seeds = " or ".join(map(str, dict.fromkeys(map(len, [sweep.seeds, *sweep.own_seeds.values()]))))
    setup = f"{', '.join(facts)}; means of {seeds} seeds with 95% intervals."
    return f"SCALED DOWN: {setup}" if is_scaled else setup
