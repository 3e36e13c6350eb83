"""A user's own script on real processes: its numbers, and how its agents leave."""

import numpy as np
import pytest
import torch
from harness import CASES, EIGHT, csv_rows, honest, plugin, run_blobs
from scripts import LOOP, facts, rounds, run_script, script

WORKED = f"""
data = np.load({str(CASES / "blobs.npz")!r})
mesh = byzmesh.join()
x, y = map(torch.tensor, mesh.shard(data["x_train"], data["y_train"]))
model = nn.Linear(x.shape[1], len(set(data["y_train"])))
nn.init.zeros_(model.weight), nn.init.zeros_(model.bias)
optimizer = torch.optim.SGD(model.parameters(), 0.2, weight_decay=0.01)
scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda k: 1 / (1 + 0.01 * k))
if "mix" not in sys.argv:
    mesh.attach(model, optimizer, loss=lambda: nn.functional.cross_entropy(model(x.float()), y))
for step in range(12):
    optimizer.zero_grad()
    nn.functional.cross_entropy(model(x.float()), y).backward()
    optimizer.step()
    scheduler.step()
    if "mix" in sys.argv:
        mesh.mix(model)
scores = model(torch.tensor(data["x_test"]).float())
mesh.log(test_loss=nn.functional.cross_entropy(scores, torch.tensor(data["y_test"])))
save(x=x.tolist(), y=y.tolist())
"""
BY_LABEL = EIGHT | {"agents": None, "partition": "label", "holders": "honest"}
BUILT_IN = {"init": 0, "batch_size": "full", "rounds": 12, "transport": "inproc"}
EXPECTED = csv_rows(CASES / "expected.csv")


def losses(state, x, y):
    scores = torch.as_tensor(x).float() @ state["weight"].T + state["bias"]
    return torch.nn.functional.cross_entropy(scores, torch.as_tensor(y), reduction="none").numpy()


@pytest.mark.parametrize("transport", ["zmq", "gloo"])
@pytest.mark.parametrize("row", EXPECTED, ids=lambda row: f"{row['rule']}-{row['attack']}")
def test_a_plain_loop_gives_the_worked_cases(row, transport):
    results = run_script(WORKED, **BY_LABEL, rule=row["rule"], attack=row["attack"], transport=transport)
    data, state = np.load(CASES / "blobs.npz"), results.state_dict()
    shards = [facts(results)[n] for n in results.summary["covers"]]
    test = losses(state, data["x_test"], data["y_test"])
    train = np.mean([losses(state, each["x"], each["y"]).mean() for each in shards])
    population = np.mean([np.mean([test[data["y_test"] == label].mean() for label in each["y"]]) for each in shards])
    found = [train, test.mean(), population - train, results.summary["consensus_error"]]
    names = ("train_loss", "test_loss", "generalization_error", "consensus_error")
    assert (results.status, rounds(results)[0]) == ("finished", 12)
    assert found == pytest.approx([float(row[name]) for name in names], abs=1e-4)


COMBINE_FIRST = """
def mine(agent):
    inbox = yield {"model": agent.model}
    agent.model = inbox.aggregate("model")
    agent.step()
"""
ALIKE = {
    "mix": {"arguments": "mix", "rule": "tm", "attack": "fang", "algorithm": "diloco"},
    "compression": {"compress": "qsgd", "rule": "scc", "attack": "ipm", "link": "loss=0.2"},
    "compression on gloo": {"compress": "top-k", "rule": "cc", "attack": "alie:scale=search", "transport": "gloo"},
    "a rule by the loss": {"rule": "ubar", "attack": "gaussian:start=4", "holders": "all"},
    "flipped labels": {"rule": "mean", "attack": "label-flip", "holders": "all", "partition": "dirichlet"},
    "a backdoor": {"rule": "mean", "attack": "backdoor:boost=2", "holders": "iid-attackers"},
    "changing graphs": {"topology": "er", "agents": 8, "rewire": 3, "rounds": 12, "rule": "balance"},
    "sampled peers": {"topology": "directed-er", "agents": 8, "peers": 3, "rule": "median", "transport": "gloo"},
}


@pytest.mark.parametrize("settings", ALIKE.values(), ids=ALIKE)
def test_a_script_gives_what_the_built_in_loop_does(settings):
    settings = BY_LABEL | settings
    command = f"{script(WORKED)} {settings.pop('arguments', '')}"
    own, built_in = run_script(script=command, **settings), run_blobs(**settings | BUILT_IN)
    assert own.status == "finished"
    assert own.summary["gamma"] == built_in.summary["gamma"]
    for ours, theirs in zip(honest(own.summary), honest(built_in.summary), strict=True):
        assert ours["logged"]["test_loss"] == pytest.approx(theirs["test_loss"], abs=1e-4)
        assert (ours["samples"], ours["distrusted"]) == (theirs["samples"], theirs["distrusted"])
    assert own.summary["bytes_sent"] == built_in.summary["bytes_sent"]
    assert own.summary["consensus_error"] == pytest.approx(built_in.summary["consensus_error"], abs=1e-4)


def test_an_algorithm_may_step_after_it_has_combined():
    settings = BY_LABEL | {"algorithm": plugin(COMBINE_FIRST), "rule": "tm"}
    own, built_in = run_script(WORKED, **settings), run_blobs(**settings | BUILT_IN)
    # The script's last step returns only when the next one is wanted, and so after one more exchange.
    longer = run_blobs(**settings | BUILT_IN | {"algorithm": "dsgd"})
    assert own.summary["test_loss"] != pytest.approx(built_in.summary["local_test_loss"], abs=1e-4)
    assert own.summary["test_loss"] == pytest.approx(longer.summary["local_test_loss"], abs=1e-4)


def test_agents_leave_in_order_and_the_run_repeats_on_both_transports():
    settings = {"agents": 6, "topology": "er", "byz": 1, "attack": "alie", "beta": 0.3, "compress": "top-k"}
    settings |= {"partition": "dirichlet"}
    first, again, ranks = (run_script(**settings, transport=each) for each in ("zmq", "zmq", "gloo"))
    played = [rounds(first)[n] for n in first.summary["covers"]]
    assert first.status == "finished"
    assert played == [2 * -(-agent["samples"] // 4) for agent in honest(first.summary)]
    assert max(played) > 1.5 * min(played)
    assert not any(agent["missed"] or agent["wait_seconds"] > 4 for agent in first.summary["agents"])
    for other in (again, ranks):
        assert other.summary["model_sha256"] == first.summary["model_sha256"]
        assert [row | {"seconds": 0} for row in other.metrics] == [row | {"seconds": 0} for row in first.metrics]


@pytest.mark.parametrize("transport", ["zmq", "gloo"])
def test_an_attack_outlasts_the_attackers_own_script(transport):
    body = LOOP.replace("range(2)", "range(1 if mesh.id == 2 else 3)") + "save(ended=True)"
    results = run_script(
        body, byz_ids=[2], rule="mean", attack="constant:value=5", partition="iid", transport=transport
    )
    assert results.summary["agents"][2]["bytes_sent"] == 2 * 24 * 4 * 15
    assert (results.status, results.summary["notes"], list(facts(results))) == ("finished", [], [0, 1, 2])


def test_an_attacker_that_trains_leaves_with_its_script_and_that_is_told():
    body = LOOP.replace("range(2)", "range(1 if mesh.id == 2 else 3)")
    results = run_script(body, byz_ids=[2], attack="label-flip", partition="iid")
    assert results.status == "finished"
    assert "attacker 2 ended after 9 of its victims' 24 rounds" in results.summary["notes"][0]


@pytest.mark.parametrize(
    "settings",
    [
        {"sync": "async"},
        {"sync": "stale:rounds=2", "attack": "label-flip"},
        {"sync": "quorum"},
        {"churn": "1:leave=2,join=5"},
        {"rule": "none"},
        {"topology": "directed-ring", "byz": 0},
    ],
    ids=str,
)
def test_scripts_of_unequal_length_end_under_every_kind_of_timing(settings):
    results = run_script(**{"agents": 4, "byz": 1, "beta": 0.5} | settings)
    assert results.status == "finished"
    assert {agent["status"] for agent in results.summary["agents"]} == {"finished"}
    assert [row["honest_agents"] for row in results.metrics] == [len(results.summary["covers"])] * 2
    assert results.summary["seconds"] < 4  # no timeout ran out
