"""The `launch` command. Heavy imports wait until the flags have been checked."""

import os
import signal
import sys
from pathlib import Path
from typing import Any

import click

from agent.transport.kinds import TRANSPORTS
from byzmesh.core import BadInput, unknown
from byzmesh.core.libc import keep_freed_memory
from launcher.cli.flags import GroupedCommand, experiment_flags, experiment_from, stacked, trust_flag
from launcher.results import RunFailed
from launcher.terminal.signals import ending_in_order


class _Launch(GroupedCommand, click.Group):
    command_class = GroupedCommand

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command:
        if cmd_name.endswith(".py"):
            raise BadInput(f"{cmd_name} is no command. To run a training script, write --script {cmd_name}.")
        if cmd_name not in self.commands:
            raise unknown("command", cmd_name, self.commands)
        return self.commands[cmd_name]


_SETTINGS = {
    "help_option_names": ["-h", "--help"],
    "max_content_width": 110,
    "token_normalize_func": lambda token: token.replace("_", "-"),
}


@click.group(cls=_Launch, invoke_without_command=True, subcommand_metavar="[COMMAND]", context_settings=_SETTINGS)
@experiment_flags
@click.version_option(package_name="byzmesh")
@click.pass_context
def launch(ctx: click.Context, /, **flags: Any) -> None:
    """Run decentralized learning under attack, with one process per agent.

    A component takes options as name:key=value,key=value. `launch list` shows them all.
    """
    if ctx.invoked_subcommand is None:
        experiment = experiment_from(flags)
        forks = not (TRANSPORTS[experiment.transport].in_process or "TORCHELASTIC_RUN_ID" in os.environ)
        if forks and not experiment.dry_run:
            from launcher.engines.children import warm_up

            warm_up()
        from launcher.api.runs import run

        run(experiment)
    elif any(value not in (None, ()) for value in flags.values()):
        raise BadInput(f"Flags before `{ctx.invoked_subcommand}` would have no effect. Put its own flags after it.")


_quiet = click.option("--quiet", is_flag=True, help="Show only warnings and one closing line.")
_folder_flags = stacked(
    click.argument("folder", metavar="DIR"),
    click.option("--data-dir", metavar="DIR", help="Where the run's data is now, if it has moved."),
    click.option("--dataset", metavar="FILE", help="The data, for a run that was made elsewhere on Python objects."),
    trust_flag,
    _quiet,
    click.option("--json", is_flag=True, help="Print summary.json alone on stdout."),
)
_jobs = click.option(
    "--jobs", type=int, metavar="N", help="Runs at a time.  [default: one per core or GPU; 10 on Slurm]"
)
_old_cells = click.option(
    "--old-cells",
    metavar="keep|redo",
    help="Keep or redo cells from other software versions.  [default: redo, or ask if that takes long]",
)
_study_flags = stacked(
    click.option("--out", metavar="DIR", help="The study's folder. A rerun skips the cells that are done there."),
    _jobs,
    click.option(
        "--scheduler", metavar="ADDRESS|slurm", help="Run the cells on this Dask cluster, or as jobs of Slurm."
    ),
    _old_cells,
    trust_flag,
    click.option("--dry-run", is_flag=True, help="Check the study and say what it will cost."),
    _quiet,
)


@launch.command("list")
@click.argument("kind", required=False)
def list_command(kind: str | None) -> None:
    """Show the rules, attacks, graphs and other components."""
    from launcher.cli.listing import show_components

    show_components(kind)


@launch.command("report")
@_folder_flags
def report_command(**flags: Any) -> None:
    """Write the report of a run or a sweep, even while it is going."""
    from launcher.studies.reporting import report

    report(**flags)


@launch.command("resume")
@_folder_flags
@click.option("--rounds", type=int, metavar="N", help="Extend the run to this many rounds in all.")
@click.option("--duration", metavar="TIME", help="Extend a run that has a --duration to this total time.")
@click.option("--device", metavar="DEVICE", help="Continue on this device. With cpu, nccl changes to gloo.")
@click.option("--eval-device", metavar="DEVICE", help="Evaluate on this device from now on.")
@click.option("--workers", metavar="N", help="On gloo and nccl, continue with this many workers; or auto.")
@click.option("--transport", metavar="gloo|nccl", help="Change from one of these two to the other.")
@click.option("--rewind", is_flag=True, help="Go back to that checkpoint even if much of the run is lost.")
@click.option("--no-report", is_flag=True, help="Leave out report.html. `launch report` can make it later.")
def resume_command(**flags: Any) -> None:
    """Continue a run from the newest checkpoint of all agents."""
    from launcher.api.runs import resume

    resume(**flags)


@launch.command("replay")
@_folder_flags
@click.option("--out", metavar="DIR", help="The replay's own run folder.  [default: a new folder under runs/]")
@click.option("--no-report", is_flag=True, help="Leave out report.html. `launch report` can make it later.")
def replay_command(**flags: Any) -> None:
    """Redo a run in one process, bit for bit."""
    from launcher.api.replaying import replay

    replay(**flags)


@launch.command("compare")
@click.argument("folders", metavar="DIR...", nargs=-1, required=True)
@click.option("--out", metavar="FILE", help="The report.  [default: a new file under runs/]")
@trust_flag
@_quiet
def compare_command(**flags: Any) -> None:
    """Overlay several runs in one report."""
    from launcher.api.comparing import compare

    compare(**flags)


@launch.command("topology")
@experiment_flags
def topology_command(**flags: Any) -> None:
    """Show degrees, λ, μ₂ and who is at risk, and draw the graph.

    Here --out names the picture: a .png, .svg or .pdf file.
    """
    experiment = experiment_from(flags)
    from launcher.api.topology import topology

    topology(experiment)


@launch.command("sweep")
@click.argument("path", metavar="FILE")
@_study_flags
def sweep_command(**flags: Any) -> None:
    """Run a grid of experiments over several seeds.

    FILE may also name a sweep that ships with byzmesh: algorithms, leaderboard, privacy, two-castle, or
    figure-1 to figure-10.
    """
    from launcher.studies.sweeps import sweep

    sweep(**flags)


def _limits(ctx: click.Context, flag: click.Parameter, text: str | None) -> str | None:
    """They are checked here, or for `--ylim 80 95` click would only complain of the 95."""
    from launcher.studies.plot_options import read_limits

    read_limits(text)
    return text


@launch.command("plot")
@click.argument("folder", metavar="DIR")
@click.option(
    "--metric",
    multiple=True,
    metavar="NAME",
    help="A column of curves.csv. Repeat it for more panels.  [default: the first that the sweep shows]",
)
@click.option("--x", metavar="AXIS", help="rounds, seconds, bytes, epsilon, or a swept setting.  [default: rounds]")
@click.option(
    "--lines", multiple=True, metavar="SETTING", help="A line for each of its values.  [default: the methods]"
)
@click.option("--panels", multiple=True, metavar="SETTING", help="A panel for each of its values.  [default: the rest]")
@click.option("--where", multiple=True, metavar="SETTING=VALUE", help="Draw only these cells. Repeat it for more.")
@click.option("--ylim", metavar="LOW,HIGH", callback=_limits, help="The ends of the y axis, such as 80,95 or 80,")
@click.option("--log-x/--no-log-x", default=None, help="A logarithmic x axis.  [default: by the values]")
@click.option("--log-y/--no-log-y", default=None, help="A logarithmic y axis.  [default: by the values]")
@click.option("--free-y", is_flag=True, help="Give each panel a y axis of its own.")
@click.option(
    *("--colour", "--color", "--colours", "--colors", "colours"),
    multiple=True,
    metavar="LINE=COLOUR",
    help="Such as tm=red; or colours alone, in the order of the lines. Repeat it for more.",
)
@click.option("--spread", metavar="std|interval", help="What bands and bars show.  [default: as in the sweep]")
@click.option(
    "--out",
    metavar="NAME",
    help="Write NAME-1col.pdf and NAME-2col.pdf, or .png or .svg if NAME ends so.  [default: in DIR]",
)
@_quiet
def plot_command(**flags: Any) -> None:
    """Draw a sweep's plots anew, without running anything."""
    from launcher.studies.plotting import plot

    plot(**flags)


_audit_flags = stacked(
    click.option("--config", metavar="FILE", help="An experiment file with the data and training settings."),
    click.option("--attack", multiple=True, metavar="NAME", help="Try this attack too. Repeat it for more."),
    click.option("--data-dir", metavar="DIR", help="Where data sets are kept."),
    click.option("--quick", is_flag=True, help="Two scenarios, with fewer rounds and seeds."),
    _study_flags,
)


@launch.command("audit")
@click.option("--rule", metavar="NAME", help="The rule, such as ios or my.py:mine.")
@click.option("--algorithm", metavar="NAME", help="The algorithm.  [default: dsgd]")
@click.option("--script", metavar="COMMAND", help="Your own training script, with its arguments, as the task.")
@click.option("--judge", metavar="COLUMN", help="Which of the columns that the script logs to judge by.")
@click.option(
    "--better", metavar="higher|lower", help="Which direction of that column is better.  [default: by its name]"
)
@_audit_flags
def audit_command(**flags: Any) -> None:
    """Find a rule's worst case, backdoors included."""
    from launcher.studies.audit.command import audit

    audit(**flags)


@launch.command("leaderboard")
@click.option(
    "--rule",
    "rules",
    multiple=True,
    metavar="NAME",
    help="A rule to rank. Repeat it for more.  [default: every built-in rule]",
)
@_audit_flags
def leaderboard_command(**flags: Any) -> None:
    """Audit several rules, and rank them."""
    from launcher.studies.audit.leaderboard import leaderboard

    leaderboard(**flags)


@launch.command("paper")
@click.option("--figure", "figures", type=int, multiple=True, metavar="N", help="1 to 10; repeat it.  [default: all]")
@click.option("--quick", is_flag=True, help="Scale the studies down, and mark the figures as such.")
@click.option("--small", is_flag=True, help="Scale only figures 6 to 10 down, to a cnn that a CPU can train.")
@click.option(
    "--init", type=float, metavar="X", help="The scale of the starting model in figures 1 to 5.  [default: 0.1]"
)
@click.option("--data-dir", metavar="DIR", help="Where data sets are kept.")
@click.option("--cifar", metavar="PATH", help="A CIFAR-10 folder or archive, of any size, for figures 6 to 10.")
@click.option("--device", metavar="DEVICE", help="Where figures 6 to 10 run, such as cuda.")
@_study_flags
def paper_command(**flags: Any) -> None:
    """Redo the figures of arXiv:2506.09438, with verdicts."""
    from launcher.studies.paper import paper

    paper(**flags)


@launch.command("stability")
@click.option("--pairs", type=int, default=10, show_default=True, metavar="M", help="How many twin runs.")
@click.option("--control", is_flag=True, help="Replace each sample by itself, which must give exactly 0.")
@_jobs
@_old_cells
@experiment_flags
def stability_command(pairs: int, control: bool, jobs: int | None, old_cells: str | None, **flags: Any) -> None:
    """Measure on-average stability by twin runs."""
    experiment = experiment_from(flags)
    from launcher.studies.stability import stability

    stability(experiment, pairs, control=control, jobs=jobs, old_cells=old_cells)


@launch.command("cooperation")
@_jobs
@_old_cells
@experiment_flags
def cooperation_command(jobs: int | None, old_cells: str | None, **flags: Any) -> None:
    """Say for each honest agent whether cooperating pays."""
    experiment = experiment_from(flags)
    from launcher.studies.cooperation import cooperation

    cooperation(experiment, jobs=jobs, old_cells=old_cells)


@launch.command("agent")
@click.argument("path", metavar="FOLDER", type=click.Path(path_type=Path))
@click.option("--wait", type=float, default=0, metavar="SECONDS", help="Wait this long for bundle.json to appear.")
@trust_flag
def agent_command(path: Path, wait: float) -> None:
    """Run one agent from its folder, such as DIR/agents/3."""
    from launcher.deploy.standalone import run_standalone

    run_standalone(path, wait)


@launch.command("plan")
@click.option("--hosts", required=True, type=click.Path(path_type=Path), help="A HOST or HOST:PORT per line.")
@experiment_flags
def plan_command(hosts: Path, **flags: Any) -> None:
    """Write one folder per agent, for several hosts."""
    experiment = experiment_from(flags)
    from launcher.deploy.hosts import plan_for_hosts

    plan_for_hosts(experiment, hosts)


@launch.command("compose")
@experiment_flags
def compose_command(**flags: Any) -> None:
    """Write a Docker Compose project, to --out."""
    experiment = experiment_from(flags)
    from launcher.deploy.compose import write_project

    out = write_project(experiment)
    click.echo("Dry run: nothing was written." if experiment.dry_run else f"In {out}, run: docker compose up --build")


@launch.group("container", hidden=True)
def container_commands() -> None:
    """What the services of a Compose project run."""


@container_commands.command("setup")
@click.option("--inputs", type=click.Path(path_type=Path), help="Where the project's inputs lie on the host.")
@experiment_flags
def setup_command(inputs: Path | None, **flags: Any) -> None:
    """Draw the plan, and fill the agents' volumes."""
    from launcher.deploy.container import setup, take_inputs

    if inputs:
        take_inputs(inputs)
    setup(experiment_from(flags))


@container_commands.command("gather")
@trust_flag
def gather_command() -> None:
    """Evaluate the run, and copy it to the host."""
    from launcher.deploy.container import gather

    gather()


def main() -> None:
    """Run the command. Bad input ends with code 2, a failed run with 1, and Ctrl-C, SIGHUP or SIGTERM with 130."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    keep_freed_memory()
    with ending_in_order():
        try:
            launch.main(prog_name="launch", standalone_mode=False)
        except click.ClickException as error:
            _exit(2, f"{error.format_message()} {_advice(error)}")
        except BadInput as error:
            _exit(2, str(error))
        except RunFailed as error:
            _exit(1, str(error))
        except (KeyboardInterrupt, click.Abort):
            sys.exit(130)


def _advice(error: click.ClickException) -> str:
    if isinstance(error, click.NoSuchOption) and "--script" in sys.argv:
        return f'If it is your script\'s, put it inside quotes, as in --script "train.py {error.option_name} VALUE".'
    ctx = getattr(error, "ctx", None)
    return f"See `{ctx.command_path if ctx else 'launch'} --help`."


def _exit(code: int, message: str) -> None:
    click.echo(click.style("error: ", fg="red", bold=True) + message, err=True)
    sys.exit(code)
