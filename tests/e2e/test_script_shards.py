"""What `shard` gives a script, and what becomes of a script that ignores it."""

from pathlib import Path

import pytest
from harness import CASES, run_blobs
from scripts import LOOP, facts, failure, run_script, script

from byzmesh import BadInput
from byzmesh.runlog.records import RunFolder


def test_shards_are_those_of_a_built_in_run_in_every_form():
    body = f"""
    from torch.utils.data import Subset, TensorDataset
    data = np.load({str(CASES / "blobs.npz")!r})
    y, mesh = data["y_train"], byzmesh.join()
    rows = np.arange(len(y))

    class Lazy:
        def __len__(self): return len(y)
        def __getitem__(self, row): return row, int(y[row])

    save(
        arrays=mesh.shard(rows, y)[0].tolist(),
        named=mesh.shard(rows, labels=[f"class {{each}}" for each in y]).tolist(),
        tensors=mesh.shard(TensorDataset(torch.tensor(rows), torch.tensor(y))).tensors[0].tolist(),
        lazy=[row for row, _ in mesh.shard(Subset(Lazy(), rows.tolist()))],
    )
    mesh.mix(torch.zeros(1))
    """
    settings = {"agents": 4, "topology": "complete", "byz": 1, "beta": 0.4, "samples": 20, "seed": 3}
    settings |= {"holders": "iid-attackers", "partition": "dirichlet"}
    shards = RunFolder(run_blobs(**settings, rounds=1, transport="inproc").folder).read_shards()
    for n, forms in facts(run_script(body, **settings)).items():
        assert list(forms.values()) == [shards[n].tolist()] * 4


def test_a_shard_has_the_attributes_of_its_data_set():
    body = """
    class Images:
        classes, targets, pairs, offset = ["a", "b", "c"], Y.tolist(), (torch.arange(90), Y), 0
        def __len__(self): return 90
        def __getitem__(self, row): return row + self.offset, self.targets[row]

    mesh = byzmesh.join()
    part = mesh.shard(Images())
    part.offset = 100
    assert part.classes == part.dataset.classes
    assert [label for _, label in part] == part.targets
    assert part[0][0] >= 100
    mesh.mix(torch.zeros(1))
    assert part.pairs[0].tolist() == part.indices
    """
    assert run_script(body, agents=2).status == "finished"
    message, _ = failure(body, agents=2, byz_ids=[1], rule="mean", attack="label-flip")
    assert "Agent 1 (byzantine) failed: The script reads pairs of its shard" in message


WITH_A_LOADER = """
from torch.utils.data import DataLoader, SubsetRandomSampler, TensorDataset
mesh = byzmesh.join()
whole = TensorDataset(X, Y)
early = DataLoader(whole, 5, shuffle=True, num_workers=1, persistent_workers=True, multiprocessing_context="fork")
part = mesh.shard(whole)
peeking = iter(DataLoader(whole, 5))
next(peeking)
rows = mesh.shard(np.arange(90), labels=Y).tolist()
model = nn.Linear(4, 3)
optimizer = torch.optim.SGD(model.parameters(), 0.2)
mesh.attach(model, optimizer)
mesh.log({{"samples": sum(len(y) for _, y in early)}}, row=1)
for x, y in {loader}:
    nn.functional.cross_entropy(model(x), y).backward()
    optimizer.step()
"""


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"mesh.attach(model, optimizer)": "", "    optimizer.step()": "    optimizer.step()\nmesh.mix(model)"},
        {"part = mesh.shard(whole)": "part = mesh.shard(X, Y)"},
        {"model(x)": "model(x.exp())"},
    ],
    ids=["attach", "mix after an epoch", "arrays", "transformed"],
)
def test_a_script_that_trains_on_a_loader_from_before_shard_is_stopped(changes):
    body = WITH_A_LOADER.format(loader="early")
    for old, new in changes.items():
        body = body.replace(old, new)
    message, _ = failure(body)
    assert "trains on a DataLoader over all the data" in message


@pytest.mark.parametrize("loader", ["DataLoader(part, 5)", "DataLoader(whole, 5, sampler=SubsetRandomSampler(rows))"])
def test_a_script_may_evaluate_on_all_the_data_and_its_agents_end_together(loader):
    results = run_script(WITH_A_LOADER.format(loader=loader))
    assert (results.summary["samples"], results.summary["row"], results.summary["notes"]) == (90, 1, [])
    assert [agent["rounds"] for agent in results.summary["agents"]] == [6] * 3


@pytest.mark.parametrize("line", ["mesh.shard(X, Y)", "part = mesh.shard(X, Y)", "own_x, own_y = mesh.shard(X, Y)"])
def test_a_script_that_never_uses_its_shard_is_refused_before_the_run(line):
    with pytest.raises(BadInput, match=r"Nothing uses what mesh\.shard returns in line 18 of train\.py"):
        run_script(LOOP.replace("x, y = mesh.shard(X, Y)", line))
    assert not Path("runs").exists()


@pytest.mark.parametrize("taken", ["from own import x, y", "import own; x, y = own.part"])
def test_a_shard_may_be_used_by_another_file(taken):
    target = "x, y" if taken.startswith("from") else "part"
    script(f"mesh = byzmesh.join()\n{target} = mesh.shard(X, Y)", "own.py")
    assert run_script(LOOP.replace("x, y = mesh.shard(X, Y)", taken), agents=2).status == "finished"


COMPILED = {"optimizer = ": "model = torch.compile(model, backend='eager', fullgraph=True)\noptimizer = "}
MIXING = {"mesh.attach(model, optimizer)": "", "    mesh.log": "    mesh.mix(model)\n    mesh.log"}


@pytest.mark.parametrize("changes", [{}, COMPILED, MIXING], ids=["attach", "compiled", "mix after an epoch"])
def test_a_script_that_indexes_the_whole_arrays_is_stopped(changes):
    body = LOOP.replace("model(x[rows]), y[rows]", "model(X[rows]), Y[rows]")
    for old, new in changes.items():
        body = body.replace(old, new)
    message, _ = failure(body, agents=2)
    assert "trains on samples outside this agent's shard" in message


def test_watching_the_first_steps_makes_no_model_compile_twice():
    counting = "graphs = []\nmodel = torch.compile(model, backend=lambda graph, _: graphs.append(1) or graph)\n"
    body = LOOP.replace("optimizer = ", counting + "optimizer = ").split("    mesh.log")[0].replace("(4)", "(5)")
    results = run_script(body + "save(graphs=len(graphs))", agents=2)
    assert list(facts(results).values()) == [{"graphs": 1}] * 2
    assert "global hooks" not in (results.folder / "agents/0/log").read_text()
