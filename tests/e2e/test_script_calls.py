"""What `attach`, `mix` and `log` promise a script, on real processes."""

from pathlib import Path

import pytest
import torch
from harness import csv_rows, plugin
from scripts import LOOP, facts, failure, rounds, run_script, script

from byzmesh import Experiment, compare, report, run

STARTS = """
torch.manual_seed(0)
mesh = byzmesh.join()
torch.manual_seed({seed})
data = mesh.shard(torch.utils.data.TensorDataset(X, Y))
model = nn.Sequential(nn.Linear(4, 8).requires_grad_(False), nn.Dropout(), nn.Linear(8, 3))
loader = torch.utils.data.DataLoader(range(50), 50, shuffle=True, generator=torch.Generator().manual_seed(1))
optimizer = torch.optim.SGD(model.parameters(), 0.1)
mesh.attach(model, optimizer)
start, masks, orders = flat(model), [], [next(iter(loader)).tolist()]
later = torch.utils.data.DataLoader(range(50), 50, shuffle=True, generator=torch.Generator().manual_seed(2))
for epoch in range(2):
    masks.append(model[1](torch.ones(40)).tolist())
    torch.manual_seed(7), np.random.seed(7)
    orders += [torch.randperm(50).tolist(), np.random.permutation(50).tolist()]
    model(data.tensors[0]).sum().backward()
    optimizer.step()
orders.append(next(iter(later)).tolist())
save(start=start, masks=masks, orders=orders, mesh=[mesh.id, mesh.agents, mesh.run_seed, mesh.device], seed=mesh.seed)
"""


@pytest.mark.parametrize(("seed", "transport"), [("42", "zmq"), ("mesh.seed", "zmq"), ("mesh.id", "gloo")])
def test_agents_start_from_one_model_and_draw_apart_however_the_script_seeds(seed, transport):
    settings = {"agents": 4, "topology": "ring", "byz_ids": [0], "seed": 5, "transport": transport}
    seen = facts(run_script(STARTS.format(seed=seed), **settings))
    assert [each["mesh"] for each in seen.values()] == [[n, 4, 5, "cpu"] for n in range(4)]
    assert len({each["seed"] for each in seen.values()}) == 4
    assert all(each["start"] == seen[1]["start"] for each in seen.values())
    for kind, count in (("masks", 2), ("orders", 6)):
        assert all(len({tuple(each[kind][place]) for each in seen.values()}) == 4 for place in range(count))
    assert seen[1]["orders"][1] == seen[1]["orders"][3]  # a seed still repeats its draws


def test_mix_alone_also_starts_from_one_model():
    body = """
    mesh = byzmesh.join()
    x, y = mesh.shard(X, Y)
    torch.manual_seed(mesh.seed)
    model = nn.Linear(4, 3)
    start = flat(model)
    model(x)
    mesh.mix(model)
    save(start=start, mixed=flat(model))
    """
    seen = facts(run_script(body))
    assert seen[0]["start"] != seen[1]["start"]
    assert all(each["mixed"] == pytest.approx(seen[0]["start"]) for each in seen.values())


def test_what_is_trained_travels_and_what_is_frozen_or_constant_does_not():
    body = """
    mesh = byzmesh.join()
    x, y = mesh.shard(X, Y)
    model = nn.Sequential(nn.Linear(4, 4).requires_grad_(False), nn.Linear(4, 4), nn.BatchNorm1d(4), nn.Linear(4, 3))
    model.tied = model[3]
    model.register_buffer("mask", torch.tensor([0, -torch.inf]))
    model.register_buffer("table", torch.tensor([1.0, 2.0]))
    model[3].bfloat16()
    optimizer = torch.optim.SGD([*model[2].parameters(), *model[3].parameters()], 0.1)
    mesh.attach(model, optimizer)
    before = flat(model[:2])
    for step in range(3):
        model[3](model[:3](x).bfloat16()).sum().backward()
        optimizer.step()
    save(kept=flat(model[:2]) == before, table=model.table.tolist(), mean=model[2].running_mean.tolist())
    torch.save(model.state_dict(), mesh.folder / "own.pt")
    """
    results = run_script(body, byz_ids=[2], rule="mean", attack="constant:value=100")
    assert results.summary["agents"][0]["bytes_sent"] == 3 * 2 * 4 * (8 + 15 + 8 + 2)
    assert not results.summary["agents"][0]["rejected"]
    seen = facts(results)[0]
    assert (seen["kept"], seen["table"]) == (True, [1, 2])
    assert min(seen["mean"]) > 30
    own = [torch.load(results.folder / f"agents/{n}/output/own.pt") for n in (0, 1)]
    average = results.state_dict()
    assert {key: each.dtype for key, each in average.items()} == {key: each.dtype for key, each in own[0].items()}
    for key, tensor in average.items():
        torch.testing.assert_close(tensor, ((own[0][key].float() + own[1][key].float()) / 2).to(tensor.dtype))


def test_rounds_follow_the_optimizers_steps_under_accumulation_scaling_and_compiling():
    body = """
    class Derived(torch.optim.SGD):
        def step(self, closure=None):
            return super().step(closure)

    mesh = byzmesh.join()
    x, y = mesh.shard(X, Y)
    plain = nn.Linear(4, 3)
    other = torch.optim.SGD(nn.Linear(1, 1).parameters(), 0.1)
    model = torch.compile(plain, backend="eager", fullgraph=True) if "compiled" in sys.argv else plain
    optimizer, scaler = Derived(model.parameters(), 0.1), torch.amp.GradScaler("cpu", enabled="compiled" in sys.argv)
    mesh.attach(model, optimizer)
    try:
        optimizer.step(lambda: 1 / 0)
    except ZeroDivisionError:
        pass
    for batch in range(12):
        scaler.scale(nn.functional.cross_entropy(model(x), y)).backward()
        other.step()
        if batch % 3 == 2:
            scaler.step(optimizer)
            scaler.update()
            optimizer.zero_grad()
    """
    plain, compiled = (
        run_script(script=f"{script(body)} {each}", agents=2, local_steps=2) for each in ("", "compiled")
    )
    assert rounds(plain) == rounds(compiled) == [2, 2]
    assert plain.summary["consensus_error"] < 1e-12
    torch.testing.assert_close(compiled.state_dict(), plain.state_dict())


def test_a_row_is_each_agents_call_with_the_same_names():
    body = """
    mesh = byzmesh.join()
    assert len(mesh.shard(X, Y)) == 2
    weights = torch.zeros(2)
    for epoch in range(2):
        for step in range(1 + mesh.id):
            mesh.log(loss=step + mesh.id)
            weights = weights + mesh.id
            mesh.mix(weights)
        mesh.log(accuracy=50 + 10 * epoch + mesh.id, round=np.float32(7), lr=torch.tensor([0.5]))
    """
    results = run_script(body, agents=4, byz_ids=[3], no_report=False)
    epochs = [row for row in results.metrics if row["accuracy"] is not None]
    assert [(row["accuracy"], row["min_accuracy"], row["max_accuracy"]) for row in epochs] == [
        (51, 50, 52),
        (61, 60, 62),
    ]
    assert [(row["round"], row["logged_round"], row["lr"], row["honest_agents"]) for row in epochs] == [
        (3, 7, 0.5, 3),
        (6, 7, 0.5, 3),
    ]
    steps = [row for row in results.metrics if row["loss"] is not None]
    assert [row["honest_agents"] for row in steps] == [3, 3, 2, 2, 1, 1]
    assert [row["call"] for row in results.metrics] == list(range(1, 9))
    own = [row for row in csv_rows(results.folder / "agents.csv") if row["accuracy"]]
    assert [(row["agent"], row["round"], row["accuracy"]) for row in own[-3:]] == [
        ("0", "2", "60.0"),
        ("1", "4", "61.0"),
        ("2", "6", "62.0"),
    ]
    assert (results.summary["accuracy"], results.summary["loss"], results.summary["max_loss"]) == (61, 2, 4)
    page = (results.folder / "report.html").read_text()
    assert "61.0000" in page
    assert "6100" not in page
    assert "Who was distrusted" in page


def test_a_scripts_run_is_reported_again_compared_and_repeated(unpainted):

    rows = []
    first = run(Experiment(script=script(), agents=3, byz=1, quiet=True, no_report=True), on_metrics=rows.append)
    assert rows == first.metrics
    again = run(Experiment.from_file(first.folder / "experiment.yaml", quiet=True, no_report=True))
    assert again.summary["model_sha256"] == first.summary["model_sha256"]
    assert (again.settings["lr"], again.settings["rounds"], again.settings["start_timeout"]) == (None, None, 3600)
    (first.folder / "model.pt").unlink()
    Path("train.py").unlink()
    reported = report(first.folder, quiet=True)
    assert reported.metrics == first.metrics
    torch.testing.assert_close(reported.state_dict(), again.state_dict())
    assert "accuracy" in compare([first.folder, again.folder], quiet=True).read_text()


def test_a_backdoors_trigger_is_there_for_the_script_to_measure():
    body = (
        LOOP.replace("range(2)", "range(6)")
        + """
stamped = mesh.trigger.stamp(X[Y != mesh.trigger.target])
mesh.log(attack_success=(model(stamped).argmax(1) == mesh.trigger.target).float().mean())
"""
    )
    settings = {"attack": "backdoor:features=4,share=0.5,boost=3", "rule": "mean", "partition": "iid"}
    planted, control = (run_script(body, **settings, byz=byz).summary["attack_success"] for byz in (1, 0))
    assert planted > control + 0.3


def test_rounds_follow_new_parameters_and_a_copy_that_trains_on_is_told_of():
    body = """
    import copy
    mesh = byzmesh.join()
    x, _, y = mesh.shard(X, X > 0, Y, labels=2)
    model = nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 3))
    mesh.attach(model)

    def train(model, part, steps):
        optimizer = torch.optim.SGD(part.parameters(), 0.1)
        for step in range(steps):
            nn.functional.cross_entropy(model(x), y).backward()
            optimizer.step()

    model.load_state_dict(copy.deepcopy(model.state_dict()), assign=True)
    train(model, model, 2)
    model[1] = nn.Linear(4, 3)
    train(model, model[1], 3)
    mesh.log(done=1)
    train(twin := copy.deepcopy(model), twin, 20 * mesh.id)
    """
    results = run_script(body, agents=2)
    assert (rounds(results), results.summary["consensus_error"]) == ([5, 5], pytest.approx(0, abs=1e-12))
    (note,) = results.summary["notes"]
    assert "the script of agent(s) 1 trained on, but nothing of the attached model" in note


def test_the_optimizer_of_a_rule_is_not_taken_for_the_scripts():
    rule = """
import torch
def mine(own, inbox):
    optimizer = torch.optim.SGD([own], 0.1)
    for step in range(20):
        optimizer.step()
    return own
"""
    assert run_script(agents=2, rule=plugin(rule)).summary["notes"] == []


def test_no_neighbour_moves_what_is_frozen_for_now_and_the_saved_model_has_what_stayed_at_home():
    body = """
    mesh = byzmesh.join()
    model = nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 3))
    model.late = nn.Parameter(torch.zeros(1), requires_grad=False)
    mesh.attach(model)
    model[0].requires_grad_(False)
    model.late.data.fill_(7)
    optimizer, start, kept = torch.optim.SGD(model.parameters(), 0.1), flat(model[0]), []
    for step in range(4):
        model[0].requires_grad_(step == 3)
        (model[0].bias.sum() + model[1].bias.sum()).backward()
        optimizer.step()
        kept.append(flat(model[0]) == start)
    save(kept=kept, least=model[0].bias.min().item())
    """
    results = run_script(body, byz_ids=[2], rule="mean", attack="constant:value=1e6")
    assert facts(results)[0]["kept"] == [True, True, True, False]
    assert facts(results)[0]["least"] > 1e4
    assert results.state_dict()["late"] == 7


CAUGHT = """attach(model, torch.optim.SGD([model.weight], 1))
def step(own=optimizer.step):
    try:
        own()
    except Exception:
        pass
optimizer.step = step
"""


@pytest.mark.parametrize(
    ("change", "settings", "said"),
    [
        (("Linear(4, 3)", "Linear(4, 3 + (mesh.id == 2))"), {}, "weight is float32 (3, 4) and trained at agent 0, and"),
        (("Linear(4, 3)", "Linear(4, 3, bias=mesh.id < 1)"), {"transport": "gloo"}, "and missing at agent"),
        (("shard(X, Y)", "shard(X, Y.roll(mesh.id))"), {}, "gave shard different data"),
        (("shard(X, Y)", "shard(X, Y.roll(mesh.id))"), {"partition": "iid"}, "gave shard different data"),
        (("x, y = mesh.shard(X, Y)", "x, _, y = mesh.shard(X, X > 0, Y)"), {}, "as in labels=2"),
        (("mesh.shard(X, Y)", "X, Y"), {"byz": 1, "attack": "label-flip"}, "only mesh.shard can do that"),
        (("", ""), {"byz": 1, "rule": "ubar"}, "judges models by their loss. Give attach or mix a function"),
        (("model, optimizer)", "model, torch.optim.SGD([model.weight], 1))"), {}, "trains bias, which was frozen"),
        (("attach(model, optimizer)", CAUGHT), {}, "trains bias, which was frozen"),
        (("for epoch", "model.reset_parameters()\nfor epoch"), {}, "sets weight again after attach"),
        (("for epoch", "if mesh.id == 1: model.bias.data.zero_()\nfor epoch"), {}, "sets bias again after attach"),
        (("    mesh.log(", "    model.extra = nn.Linear(1, 1)\n    mesh.log("), {}, "reshaped extra.weight"),
        (("accuracy=", "x=X, accuracy="), {}, "x is 360 values. The call is in line 27 of train.py"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_script_that_would_give_a_wrong_result_is_stopped_with_the_cause(change, settings, said):
    message, results = failure(LOOP.replace(*change), **settings)
    assert said in message
    assert results.summary["seconds"] is None or results.summary["seconds"] < 10


def test_an_agent_that_outlasts_its_honest_neighbours_is_named():
    results = run_script(LOOP.replace("range(2)", "range(2 + (mesh.id == 1))"))
    (note,) = results.summary["notes"]
    assert note.startswith("The script of agent(s) 1 ran on after those of all honest neighbours had ended")
    assert "dirichlet-equal" not in note
    (note,) = run_script(partition="dirichlet", beta=0.1).summary["notes"]
    assert "dirichlet-equal" in note


MOVING = """
mesh = byzmesh.join()
x, y = mesh.shard(X, Y)
model = nn.ModuleDict({name: nn.Linear(4, 3) for name in ("loaded", "shaken", "noisy", "personal")})
model["renormed"] = nn.Embedding(3, 3, max_norm=0.01 * (1 + mesh.id))
optimizer = torch.optim.SGD(model.parameters(), 0.2)
mesh.attach(model, optimizer)
model.loaded.weight.data.fill_(0.1)
model.personal.reset_parameters()
for step in range(3):
    shift = torch.randn(3, 4)
    model.shaken.weight.data += shift
    optimizer.zero_grad()
    nn.functional.cross_entropy(sum(part(y if name == "renormed" else x) for name, part in model.items()), y).backward()
    model.shaken.weight.data -= shift
    model.noisy.weight.data += 0.01 * torch.randn(3, 4)
    optimizer.step()
"""


def test_weights_that_are_set_alike_or_moved_by_the_training_method_are_no_other_start():
    results = run_script(MOVING, local=["personal.*"])
    assert (results.status, rounds(results)) == ("finished", [3, 3, 3])
