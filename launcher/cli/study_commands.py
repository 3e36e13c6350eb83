"""The subcommands for studies."""

from typing import Any

import click

from launcher.cli.flags import GroupedCommand, experiment_flags, experiment_from, stacked

_jobs = click.option("--jobs", type=int, metavar="N", help="Runs at a time.  [default: one per core, or per GPU]")
_study_flags = stacked(
    click.option("--out", metavar="DIR", help="The study's folder. A rerun skips the cells that are done there."),
    _jobs,
    click.option("--scheduler", metavar="ADDRESS", help="Run the cells on this Dask cluster."),
    click.option("--dry-run", is_flag=True, help="Check the study and say what it will cost."),
    click.option("--quiet", is_flag=True, help="Show only warnings and one closing line."),
)


@click.command("sweep")
@click.argument("path", metavar="FILE")
@_study_flags
def sweep_command(**flags: Any) -> None:
    """Run a grid of experiments over several seeds.

    FILE may also name a sweep that ships with byzmesh: leaderboard, two-castle, or figure-1 to figure-10.
    """
    from launcher.studies.sweeps import sweep

    sweep(**flags)


@click.command("paper")
@click.option("--figure", "figures", type=int, multiple=True, metavar="N", help="1 to 10; repeat it.  [default: all]")
@click.option("--quick", is_flag=True, help="Scale the studies down, and stamp the figures so.")
@click.option("--data-dir", metavar="DIR", help="Where data sets are kept.")
@click.option("--cifar", metavar="PATH", help="A CIFAR-10 folder or archive, of any size, for figures 6 to 10.")
@click.option("--device", metavar="DEVICE", help="Where figures 6 to 10 run, such as cuda.")
@_study_flags
def paper_command(**flags: Any) -> None:
    """Redo the figures of arXiv:2506.09438, with verdicts."""
    from launcher.studies.paper import paper

    paper(**flags)


@click.command("stability", GroupedCommand)
@click.option("--pairs", type=int, default=10, show_default=True, metavar="M", help="How many twin runs.")
@click.option("--control", is_flag=True, help="Replace each sample by itself, which must give exactly 0.")
@_jobs
@experiment_flags
def stability_command(pairs: int, control: bool, jobs: int | None, **flags: Any) -> None:
    """Measure on-average stability by twin runs."""
    experiment = experiment_from(flags)
    from launcher.studies.stability import stability

    stability(experiment, pairs, control=control, jobs=jobs)


@click.command("cooperation", GroupedCommand)
@_jobs
@experiment_flags
def cooperation_command(jobs: int | None, **flags: Any) -> None:
    """Say for each honest agent whether cooperating pays."""
    experiment = experiment_from(flags)
    from launcher.studies.cooperation import cooperation

    cooperation(experiment, jobs=jobs)


COMMANDS = (sweep_command, paper_command, stability_command, cooperation_command)
