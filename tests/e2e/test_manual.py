"""The manual's commands and snippets work. The site's build checks its links."""

import json
import re
import shutil
from importlib.metadata import version
from pathlib import Path

import pytest
import yaml
from harness import EXAMPLES, MAIN_JOB, ROOT, csv_rows
from manual import PAGES, blocks, commands, follow

import byzmesh
from launcher.cli.commands import launch
from launcher.cli.flags import experiment_from


@pytest.fixture
def followed(tiny, few_probes, cells_here, monkeypatch):
    """Follows a page with few rounds, seeds and attacks, on `digits`. Gives the summaries of its runs, by folder.

    The main job and a run by the clock keep their processes. Other tests show that the rest have the same bits in one.
    """
    monkeypatch.setattr("launcher.studies.runner.DEFAULT_DATA", "digits")

    def followed(page, *more):
        def small(arguments):
            if "--script" in arguments:  # the examples have tests of their own
                arguments += ["--dry-run"] if page == "README.md" else ["--agents", "3", "--byz", "1", *more]
            elif "own-script" in page:
                arguments += ["--dry-run"]
            elif arguments[0] == "sweep":
                sweep = yaml.safe_load((path := Path(arguments[1])).read_text())
                sweep["base"] |= {"rounds": 4, "eval_every": 2, "samples": 30}
                path.write_text(yaml.safe_dump(sweep | {"seeds": 2}, sort_keys=False))
            elif "--duration" in arguments:
                arguments += ["--duration", "0.3s", "--eval-interval", "0.1s", *more]
            elif arguments[0].startswith("--"):
                arguments += ["--transport", "inproc"] * (arguments != MAIN_JOB)
                arguments += ["--rounds", "60", "--eval-every", "20", *more]
            launch.main(arguments, standalone_mode=False)

        shutil.copytree(EXAMPLES, "examples")
        follow(ROOT / page, small)
        return {path.parent.name: json.loads(path.read_text()) for path in Path("runs").glob("*/summary.json")}

    return followed


@pytest.fixture
def short_snippets(monkeypatch):
    """A run from Python keeps its processes, for ten rounds."""
    run = byzmesh.run
    monkeypatch.setattr(byzmesh, "run", lambda experiment: run(experiment.replace(rounds=10, eval_every=5)))


def statuses(runs):
    return [summary["status"] for summary in runs.values()]


def test_the_readme(followed, unpainted, short_snippets):
    runs = followed("README.md")
    assert statuses(runs) == ["finished"] * 7
    assert [summary["model_sha256"] for summary in runs.values()].count(runs["a"]["model_sha256"]) == 2
    assert Path("runs/sweep/table.tex").exists()
    assert len(list(Path("runs").glob("*/audit.csv"))) == 1


def test_the_tutorial(followed, unpainted, capsys):
    runs = followed("docs/tutorial.md")
    accuracy = {name: summary["local_test_accuracy"] for name, summary in runs.items()}
    assert min(accuracy["clean"], accuracy["defended"], accuracy["mine"]) > accuracy["broken"] + 0.2
    assert "[1. 2.]" in capsys.readouterr().out
    assert "Ours" in Path("runs/study/table.tex").read_text()
    assert csv_rows("runs/audit/audit.csv")[0]["worst_attack"]
    assert all(Path(name).exists() for name in ("graph.png", "runs/three.html", "runs/defended/trust.csv"))


@pytest.mark.parametrize(
    ("page", "ends"), [("own-task", ["finished"] * 3), ("own-rule", ["finished"] * 8), ("debug", ["diverged"])]
)
def test_a_how_to_page(followed, unpainted, short_snippets, page, ends):
    assert statuses(followed(f"docs/how-to/{page}.md", "--no-report")) == ends


def test_the_how_to_page_of_privacy(followed, unpainted):
    followed("docs/how-to/privacy.md")
    assert "membership AUC" in Path("runs/epsilon/table.tex").read_text()
    assert len(list(Path("runs/epsilon").glob("plot-local_test_accuracy-membership_auc-epsilon-*.pdf"))) == 2


def test_the_how_to_page_of_a_script(followed, capsys):
    assert followed("docs/how-to/own-script.md", "--no-report")["script"]["test_accuracy"] > 0.5
    assert "12 cells" in "".join(capsys.readouterr())


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_every_command_of_a_page_has_flags_that_exist(page):
    for arguments in [each for language, block in blocks(page) if language == "sh" for each in commands(block)]:
        command = launch if arguments[0].startswith("-") else launch.commands[arguments.pop(0)]
        given = command.make_context("launch", list(arguments)).params
        names_files = given.get("dataset") or any(".py" in word for word in arguments)
        assert command is not launch or names_files or experiment_from(given)


def test_the_pages_that_the_code_names_exist():
    folders = ("agent", "attacks", "benchmarks", "byzmesh", "examples", "launcher", "topologies")
    files = [path for folder in folders for kind in ("*.py", "*.yaml") for path in (ROOT / folder).rglob(kind)]
    named = {name for path in files for name in re.findall(r"docs/[\w/-]+\.md", path.read_text())}
    assert named
    assert [name for name in named if not (ROOT / name).exists()] == []


def test_one_version_everywhere():
    cited = yaml.safe_load((ROOT / "CITATION.cff").read_text())["version"]
    newest = re.search(r"^## (.*)", (ROOT / "CHANGELOG.md").read_text(), re.MULTILINE)[1]
    assert byzmesh.__version__ == version("byzmesh") == cited == newest
