"""One flag for each field of `Experiment`."""

import typing
from collections.abc import Callable
from functools import reduce
from typing import Any, Literal, TypeVar

import click
from pydantic.fields import FieldInfo

from byzmesh.core.plugins import canonical
from byzmesh.core.plugins.trust import granting
from byzmesh.core.settings import GROUPS
from launcher.config.experiment import Experiment
from launcher.config.spelling import COMPONENTS, FILES, REPEATED, TIMES

Command = TypeVar("Command", bound=Callable[..., Any])


def stacked(*flags: Callable[[Any], Any]) -> Callable[[Command], Command]:
    """Several click decorators as one, in the order that --help shows."""
    return lambda command: reduce(lambda decorated, flag: flag(decorated), reversed(flags), command)


def _grant(ctx: click.Context, option: click.Parameter, trust: bool) -> None:
    ctx.with_resource(granting(trust))


trust_flag = click.option(
    "--trust", is_flag=True, expose_value=False, callback=_grant, help="Run the code in somebody else's folder."
)


def experiment_flags(command: Command) -> Command:
    """Give a command `--config`, `--trust`, and a flag for every setting."""
    config = click.option("--config", metavar="FILE", help="A YAML or JSON file with these settings. Flags win.")
    flags = (_option(field.alias or name, field) for name, field in Experiment.model_fields.items())
    return stacked(config, trust_flag, *flags)(command)


class GroupedCommand(click.Command):
    """Its help shows the settings in their groups."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        options = [each for each in self.get_params(ctx) if isinstance(each, click.Option)]
        lines = {each.name: line for each in options if (line := each.get_help_record(ctx))}
        for group in GROUPS if "config" in lines else ():
            with formatter.section(str(group.__doc__).rstrip(".")):
                formatter.write_dl([lines.pop(field.alias or name) for name, field in group.model_fields.items()])
        with formatter.section("Options"):
            formatter.write_dl(list(lines.values()))
        if isinstance(self, click.Group):
            self.format_commands(ctx, formatter)


def experiment_from(flags: dict[str, Any]) -> Experiment:
    """Values arrive as text: `Experiment` alone types and checks them."""
    given = {key: value for key, value in flags.items() if value not in (None, ())}
    config = given.pop("config", None)
    return Experiment(**given) if config is None else Experiment.from_file(config, **given)


def _option(key: str, field: FieldInfo) -> Callable[[Any], Any]:
    flag, extra = canonical(key), field.json_schema_extra
    derived = extra.get("derived") if isinstance(extra, dict) else None
    default = derived or (", ".join(field.default) if key in REPEATED else field.default)
    text = f"{field.description}" + (f"  [default: {default}]" if default not in ("", False) or key == "seed" else "")
    if bool in (field.annotation, *typing.get_args(field.annotation)):
        spelling = f"--{flag}/--no-{flag}" if field.default is None else f"--{flag}"
        return click.option(spelling, key, is_flag=True, default=None, help=text)
    return click.option(f"--{flag}", key, multiple=key in REPEATED, metavar=_metavar(key, field), help=text)


def _metavar(key: str, field: FieldInfo) -> str:
    if typing.get_origin(field.annotation) is Literal:
        return "|".join(typing.get_args(field.annotation))
    if key == "script":
        return "COMMAND"
    if key == "local":
        return "PATTERN"
    if key in TIMES:
        return "TIME"
    if key in (*COMPONENTS, *FILES, "sync", "task"):
        return {"init": "X|FILE", "weights": "NAME|FILE"}.get(key, "NAME")
    kinds = {"Path": "DIR", "tuple[str": "SPEC", "tuple": "IDS", "float": "X", "int": "N"}
    return next((name for kind, name in kinds.items() if kind in str(field.annotation)), "TEXT")
