"""Write the parts of the manual that follow from the code, and the tutorial's notebook.

python docs/generate.py [--check]

In a page, the text between `<!-- generated: WHAT -->` and `<!-- end -->` is replaced. With `--check` nothing is
written, and the exit code is 1 if a file is out of date.
"""

import argparse
import inspect
import re
import sys
import textwrap
import typing
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import Any

import click
import griffe
from notebook_of import notebook_of

import byzmesh
from attacks.context import Traits
from byzmesh.algorithms.messages import Profile
from byzmesh.core.plugins.signatures import keywords
from byzmesh.core.settings import GROUPS
from byzmesh.learning.metrics import Metric
from byzmesh.rules.context import Connectivity, Degree
from launcher.cli.commands import launch
from launcher.cli.listing import PLURALS

DOCS = Path(__file__).parent
BLOCK = re.compile(r"(<!-- generated: (.+?) -->\n).*?(<!-- end -->)", re.DOTALL)
INTERNAL = {
    "check",
    "declared",
    "is_compressible",
    "like",
    "make_rng",
    "make_seed",
    "make_wire",
    "model_config",
    "of",
}
INTERNAL |= {"attackers", "check_counts", "layered", "most_rounds", "shown"}
"""Members of public classes that only byzmesh itself needs. Any other must have a docstring."""
BOUNDS = {"ge": "at least", "gt": "above", "le": "at most", "lt": "below"}
SEES = {
    "victim": "It needs no model but the victim's.",
    "neighbourhood": "It needs the models of the victim's honest neighbours.",
    "target": "It needs the target's model.",
    "all": "It needs the models of all honest agents.",
}


def prose(text: str | None) -> str:
    """A docstring as Markdown, in which formulas stay as they are written."""
    parts = re.split(r"(`[^`]*`)", inspect.cleandoc(text or ""))
    parts[::2] = [re.sub(r"--[a-z][a-z-]*", r"`\g<0>`", re.sub(r"[*<]", r"\\\g<0>", part)) for part in parts[::2]]
    linked = re.sub(r"arXiv:(\d{4}\.\d{4,5})", r"[\g<0>](https://arxiv.org/abs/\1)", "".join(parts))
    return "\n\n".join(map(wrapped, linked.split("\n\n")))


def wrapped(paragraph: str, indent: str = "") -> str:
    """No line may start with a sign or a number, which Markdown would take for a list."""
    glued = re.sub(r" (?=[-+>#=]|\d+[.)])", "\0", " ".join(paragraph.split()))
    lines = textwrap.fill(glued, 120, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False)
    return lines.replace("\0", " ")


def table(header: Iterable[str], rows: Iterable[Iterable[str]]) -> str:
    lines = [[" ".join(cell.split()).replace("|", r"\|") for cell in row] for row in (header, *rows)]
    lines.insert(1, ["---"] * len(lines[0]))
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def flag_row(option: click.Option, ctx: click.Context) -> list[str]:
    spelling, text = option.get_help_record(ctx) or ("", "")
    meaning, _, default = text.partition("  [default: ")
    return [f"`{spelling}`", prose(meaning), prose(default.removesuffix("]"))]


def settings() -> Iterator[str]:
    options, ctx = {each.name: each for each in launch.params}, click.Context(launch)
    for group in GROUPS:
        rows = [flag_row(options[field.alias or name], ctx) for name, field in group.model_fields.items()]
        yield from (f"### {group.__doc__.rstrip('.')}", table(("flag", "meaning", "default"), rows))


def commands() -> Iterator[str]:
    for name, command in launch.commands.items():
        if command.hidden:
            continue
        ctx, names = click.Context(command), {each.name for each in command.params}
        shared = {each.name for each in launch.params} if "topology" in names else set()
        own = [each for each in command.params if isinstance(each, click.Option) and each.name not in shared]
        usage = " ".join(["launch", name, *command.collect_usage_pieces(ctx)[1:]])
        yield f"### `{usage}`"
        yield prose(command.help) + " It takes all the [settings](#settings)." * bool(shared)
        if own:
            yield table(("flag", "meaning", "default"), [flag_row(each, ctx) for each in own])


def allowed(annotation: Any) -> list[str]:
    """The values that an option takes, in words, if it has limits."""
    arguments = typing.get_args(annotation)
    if typing.get_origin(annotation) is typing.Literal:
        return [f"`{each}`" for each in arguments]
    if typing.get_origin(annotation) is typing.Annotated:
        limits = [(word, getattr(each, key, None)) for each in arguments[1:] for key, word in BOUNDS.items()]
        return [" and ".join(f"{word} {limit:g}" for word, limit in limits if limit is not None)]
    found = [text for each in arguments for text in allowed(each) if text]
    return ["a number", *found] if float in arguments and found else found


def options(function: Callable[..., Any]) -> str:
    def one(name: str, parameter: inspect.Parameter) -> str:
        default = {None: "auto", parameter.empty: "…"}.get(parameter.default, str(parameter.default).lower())
        limits = " or ".join(filter(None, allowed(parameter.annotation)))
        return f"`{name.replace('_', '-')}={default}`" + f" ({limits})" * bool(limits)

    return ", ".join(one(*each) for each in keywords(function).items())


def conditions(kind: str, function: Callable[..., Any]) -> Iterator[str]:
    """What a component declares about itself, which is also what planning goes by."""
    if (degree := Degree.of(function)).below:
        yield f"It needs {degree}. With fewer neighbours it {degree.below}."
    if (connectivity := Connectivity.of(function)).times:
        yield f"Its guarantee needs {connectivity}."
    if degree.most_b is not None:
        yield f"It takes b up to {degree.most_b}."
    if kind == "attacks" and Traits.of(function).passive:
        yield "It forges nothing, and hears only its own links."
    elif kind == "attacks" and (traits := Traits.of(function)).takes_part:
        yield "It breaks the protocol, and so needs `--transport zmq`." if traits.on_wire else SEES[traits.sees]
        yield from ["It also needs them from before their step."] * traits.before
        yield from ["It trains on a shard of its own."] * traits.trains
        yield from ["It needs an algorithm that has a rule."] * traits.tries_rule
    if kind == "algorithms":
        profile = Profile.of(function)
        fields = " and ".join(f"`{field.name}`" for field in profile.fields)
        yield "It sends nothing." if profile.silent else f"It sends {fields}."
        yield "It steps with the optimizer." if profile.steps else "It steps by plain gradients."
        yield from ["It needs `--sync full`."] * (hasattr(function, "lock_step") or profile.is_addressed)
    if (metric := Metric.of(function)).better:
        yield f"{metric.better.title()} is better. It suits {', '.join(metric.tasks)}."


def components(kind: str) -> dict[str, Callable[..., Any]]:
    if kind == "steps":
        return {f"{name}+": step for name, step in PLURALS["rules"].steps.functions.items()}
    return PLURALS[kind].functions


def sections(kind: str) -> Iterator[str]:
    for name, function in components(kind).items():
        yield from (f"### `{name}`", prose(function.__doc__))
        facts = {"Conditions": " ".join(conditions(kind, function)), "Options": options(function)}
        if lines := [wrapped(f"- **{title}:** {text}", "  ") for title, text in facts.items() if text]:
            yield "\n".join(lines)


def rows(kind: str) -> Iterator[str]:
    found = [
        (f"`{name}`", " ".join([prose(function.__doc__), *conditions(kind, function)]), options(function))
        for name, function in components(kind).items()
    ]
    columns = 3 if any(row[2] for row in found) else 2
    yield table(("name", "meaning", "options")[:columns], [row[:columns] for row in found])


@cache
def parsed(package: str) -> griffe.Module:
    return griffe.load(package, search_paths=[DOCS.parent])


def definition(name: str) -> Any:
    """Of a name in the API, or of a dotted path."""
    path = name if "." in name else f"{getattr(byzmesh, name).__module__}.{name}"
    package, _, rest = path.partition(".")
    return parsed(package)[rest]


def call(function: griffe.Function) -> str:
    given = [each for each in function.parameters if each.name not in ("self", "cls")]
    stars = {griffe.ParameterKind.var_positional: "*", griffe.ParameterKind.var_keyword: "**"}
    texts = []
    for each in given:
        if each.kind is griffe.ParameterKind.keyword_only and not any(text.startswith("*") for text in texts):
            texts.append("*")
        default = f"={each.default}" if each.default and each.kind not in stars else ""
        texts.append(f"{stars.get(each.kind, '')}{each.name}{default}")
    return f"{function.name}({', '.join(texts)})"


def type_of(annotation: Any) -> str:
    """A plug-in gets a tensor wherever a built-in component gets an `Array`."""
    text = re.sub(r"\bArray\b", "Tensor", str(annotation or "")).replace("Stream", "Generator").strip("'")
    return f"`{text}`" if text not in ("", "None") else ""


def members(name: str) -> Iterator[str]:
    found = []
    for member in definition(name).members.values():
        if member.name.startswith("_") or member.name in INTERNAL:
            continue
        if not member.docstring:
            sys.exit(f"{name}.{member.name} has no docstring. Write one, or add it to INTERNAL.")
        label = call(member) if member.is_function else member.name
        found.append((f"`{label}`", type_of(member.annotation), prose(member.docstring.value)))
    if found:
        yield table(("name", "type", "meaning"), found)


def api(*names: str) -> Iterator[str]:
    for name in names:
        found = definition(name)
        yield f"### `{found.name}`"
        if found.is_function:
            yield f"```python\nbyzmesh.{call(found)}\n```"
        yield prose(found.docstring.value)
        if found.is_class:
            yield from members(name)


PARTS = {part.__name__: part for part in (settings, commands, sections, rows, members, api)}


def generated(match: re.Match[str]) -> str:
    part, *arguments = match[2].split()
    return match[1] + "".join(f"\n{paragraph}\n" for paragraph in PARTS[part](*arguments)) + "\n" + match[3]


def main(check: bool) -> None:
    wanted = {page: BLOCK.sub(generated, page.read_text()) for page in sorted(DOCS.rglob("*.md"))}
    named = {word for text in wanted.values() for match in BLOCK.finditer(text) for word in match[2].split()}
    if lacking := {*byzmesh.__all__, *(kind for kind in PLURALS if components(kind))} - named:
        sys.exit(f"No page has a generated part for {', '.join(sorted(lacking))}.")
    wanted[DOCS / "tutorial.ipynb"] = notebook_of((DOCS / "tutorial.md").read_text())
    stale = [path for path, text in wanted.items() if not path.exists() or path.read_text() != text]
    if check and stale:
        sys.exit(f"These are out of date, so run python docs/generate.py: {', '.join(map(str, stale))}")
    for path in stale:
        path.write_text(wanted[path])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true")
    main(**vars(parser.parse_args()))
