import json
import subprocess
import sys

import pytest
from harness import blobs, flags, launch, run_blobs

import byzmesh
from byzmesh import BadInput
from byzmesh.core.settings import GROUPS
from launcher.config.experiment import KEYS
from launcher.config.spelling import COMPONENTS
from launcher.planning.draft import draw_plan


def plan(**settings):
    return draw_plan(blobs(**settings), None).plan


def test_launch_topology_names_who_is_at_risk_and_never_overwrites(tmp_path):
    (tmp_path / "g.txt").write_text("ann bob\nbob cy\ncy di\ndi ann\nann cy\nbob di\ndi eve\neve zed\nzed di\n")
    done = launch("topology", "--topology", "g.txt", "--byz-ids", 5, "--out", "g.png", "--json")
    facts = json.loads(done.stdout)
    assert [(each["name"], each["degree"]) for each in facts["agents"] if each["risks"]] == [("eve", 2)]
    assert facts["lambda"] == plan(topology="g.txt", byz_ids=[5]).spectral_gap
    assert (tmp_path / "g.png").read_bytes().startswith(b"\x89PNG")
    with pytest.raises(BadInput, match="never overwritten"):
        byzmesh.topology(byzmesh.Experiment(out="g.png"))


@pytest.mark.parametrize(
    "arguments", [["--p", "0"], ["--rouds", "3"], ["repot"], ["report", "."], ["--byz", "1", "list"]]
)
def test_the_command_says_bad_input_in_one_line(tmp_path, arguments):
    done = launch(*arguments)
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr.startswith("error: ")
    assert done.stderr.count("\n") == 1
    assert not list(tmp_path.iterdir())


def test_a_run_is_never_overwritten(tmp_path):
    run_blobs(transport="inproc", out="mine")
    before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    done = launch(*flags(out="mine"))
    assert done.returncode == 2
    assert "already holds a run" in done.stderr
    assert before == {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("command", "advice"),
    [
        ("leaderboard --algorithm rsa", "See `launch leaderboard --help`."),
        ("train.py --byz 1", "write --script train.py."),
        ("--script train.py --epochs 2", '--script "train.py --epochs VALUE"'),
        ("--byz 2 --attack None", "Use absent"),
        ("--privacy epsilon=inf", "Write none"),
    ],
)
def test_a_newcomers_slip_gets_the_advice_that_mends_it(command, advice):
    done = launch(*command.split())
    assert (done.returncode, advice in done.stderr) == (2, True), done.stderr


def test_help_and_list_show_everything():
    shown = launch("--help").stdout
    assert all(f"--{key.replace('_', '-')} " in shown for key in KEYS)
    sections = {section.partition(":\n")[0]: section for section in shown.split("\n\n")}
    assert len(GROUPS) > 3
    for group in GROUPS:
        keys = [field.alias or name for name, field in group.model_fields.items()]
        assert all(f"\n  --{key.replace('_', '-')} " in sections[group.__doc__.rstrip(".")] for key in keys)
    listed = launch("list").stdout
    assert all(name in listed for registry in COMPONENTS.values() for name in registry.functions)
    assert "scc:tau=0.1" in listed


@pytest.mark.parametrize("arguments", [["--help"], ["list"], ["--rule", "iso"], [*flags(byz=2), "--dry-run"]])
def test_listing_and_validating_never_import_torch(tmp_path, arguments):
    code = (
        "import atexit, sys; atexit.register(lambda: print('torch' in sys.modules)); import launcher.cli as c; c.main()"
    )
    done = subprocess.run([sys.executable, "-c", code, *arguments], capture_output=True, text=True, timeout=60)
    assert done.stdout.endswith("False\n")
    assert not list(tmp_path.iterdir())
