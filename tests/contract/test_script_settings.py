"""A script as a setting: how it is written, what cannot go with it, and the four calls without a launch."""

import re
from pathlib import Path

import pytest
import torch
from harness import EXAMPLES, plugin
from scripts import experiment, script

import byzmesh
from byzmesh import BadInput, Experiment, run
from launcher.planning.draft import draw_plan


def test_alone_the_four_calls_change_nothing():
    model, data = torch.nn.Linear(2, 1), torch.arange(5)
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    weight, draws = model.weight.detach().clone(), torch.get_rng_state()
    mesh = byzmesh.join()
    assert (mesh.id, mesh.agents, mesh.seed, mesh.folder) == (0, 1, 0, Path())
    assert mesh.shard(data) is data
    assert mesh.shard(data, "labels") == (data, "labels")
    mesh.attach(model, optimizer)
    with mesh.one_at_a_time():
        mesh.mix(model)
    mesh.log(loss=1)
    assert model.weight.equal(weight)
    assert torch.get_rng_state().equal(draws)
    assert not list(Path().iterdir())


@pytest.mark.parametrize("name", ["cnn.py", "with_trainer.py", "with_lightning.py"])
def test_an_example_is_a_plain_script_with_at_most_five_more_lines(name):
    lines = (EXAMPLES / "scripts" / name).read_text().split('"""', 2)[2].splitlines()
    added = [line for line in lines if re.search(r"\b(byz)?mesh\b", line)]
    assert len(added) <= 5
    # None of them leaves a name behind that the rest would miss.
    assert all(
        re.fullmatch(r"import byzmesh|mesh = .*|mesh\.\w+\(.*\)|(\w+) = mesh.shard\(\1\)", each.strip())
        for each in added
    )
    compile("\n".join(line for line in lines if line not in added), name, "exec")


@pytest.mark.parametrize(
    "settings", [{"model": "mlp"}, {"lr": 0.1}, {"dataset": "digits"}, {"batch_size": 4}, {"eval_every": 5}], ids=str
)
def test_what_belongs_to_the_built_in_loop_is_refused_by_name(settings):
    (key,) = settings
    with pytest.raises(BadInput, match=f"--{key.replace('_', '-')} belongs to the built-in loop"):
        experiment(**settings)


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"transport": "inproc"}, "needs a process for each agent"),
        ({"transport": "nccl", "device": "cuda"}, "Use zmq or gloo"),
        ({"transport": "gloo", "workers": 2}, "Leave --workers out"),
        ({"rounds": 10}, "--rounds belongs to the built-in loop"),
        ({"rewire": 5, "topology": "er"}, "--rewire needs the number of rounds"),
        ({"rule": "balance", "byz": 1}, "balance needs the number of rounds"),
        ({"algorithm": "gradient-tracking"}, "does not train by agent.step"),
        ({"partition": "site"}, "Pick a site by mesh.id"),
        ({"churn": "1:leave=3"}, "never comes back"),
        ({"byz": 1, "attack": "label-flip:start=5"}, "takes no start or stop"),
        ({"byz": 1, "attack": "label-flip", "holders": "honest"}, "needs a shard"),
        ({"byz": 1, "attack": "slow"}, "Give a --round-timeout"),
        ({"script": "train.py --epochs\N{NO-BREAK SPACE}3"}, "no-break space"),
        ({"script": "absent.py"}, "Cannot read the script"),
        ({"script": "train.py 'open"}, "quot"),
    ],
    ids=lambda value: str(value) if isinstance(value, dict) else "",
)
def test_what_cannot_go_with_a_script_is_refused_before_anything_starts(settings, said, pretend):
    with pytest.raises(BadInput, match=said):
        run(experiment(**settings))
    assert not Path("runs").exists()


def test_a_users_algorithm_that_wants_gradients_is_refused():
    source = "def mine(agent):\n    inbox = yield {'model': agent.model - agent.gradient()}\n"
    with pytest.raises(BadInput, match=r"a script offers only agent\.step"):
        run(experiment(algorithm=plugin(source + "    agent.model = inbox.aggregate('model')\n")))


@pytest.mark.parametrize(
    "line",
    [
        "script: train.py --name 'a b' -n 3",
        'script: python train.py --name "a b"   -n 3',
        "Script: python3 -u ./train.py --name a\\ b -n 3",
        "script: [train.py, --name, a b, -n, 3]",
        "script: >\n  train.py\n  --name 'a b'\n  -n 3\n",
        "script: |\n  train.py \\\n    --name 'a b' \\\n    -n 3\n",
    ],
)
def test_a_command_in_a_file_is_read_as_a_shell_would_and_its_script_lies_beside_the_file(line):
    Path("study").mkdir()
    script(name="study/train.py")
    Path("study/job.yaml").write_text(line)
    found = draw_plan(Experiment.from_file("study/job.yaml"), None).plan.script
    assert (Path(found.file).resolve(), found.arguments) == (
        Path("study/train.py").resolve(),
        ["--name", "a b", "-n", "3"],
    )
