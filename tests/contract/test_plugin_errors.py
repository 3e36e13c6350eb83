"""A component that goes wrong is named, with its cause."""

import re
import traceback
from pathlib import Path

import pytest
from components import DSGD
from harness import SMALL, plugin, run_blobs, run_inproc

import byzmesh
from byzmesh import BadInput, Experiment, RunFailed
from byzmesh.rules.registry import RULES


def test_an_exception_in_one_process_for_all_fails_the_run(monkeypatch):
    """A built-in rule has no guard around it, unlike a plug-in."""
    monkeypatch.setitem(RULES.functions, "broken", lambda own, inbox, ctx: own / (ctx.round - 25) ** -1)
    with pytest.raises(RunFailed, match=r"Agent 0 \(honest\) failed: ZeroDivisionError") as failure:
        run_blobs(rule="broken", transport="inproc")
    assert (failure.value.results.status, failure.value.results.summary["round"]) == ("failed", 20)


@pytest.mark.parametrize(
    ("kind", "source", "message"),
    [
        ("rule", "def bad(own, inbox:\n", r"(?s)line 1.*SyntaxError"),
        ("rule", "import nowhere\n", r"(?s)line 1.*No module named 'nowhere'"),
        ("rule", "def bda(own, inbox): ...\n", "Did you mean 'bda'"),
        ("rule", "def bad(a, b, c, d): ...\n", "Give d a default"),
        ("rule", "def bad(own, inbox, *, tau): ...\n", "needs its option tau"),
        ("rule", "bad = 3\n", "not a function"),
        ("attack", "def bad(ctx, start=3): ...\n", "Rename that parameter"),
        ("attack", "def bad(ctx, stop=3): ...\n", "Rename that parameter"),
        ("dataset", "def bad(normalize=True): ...\n", "Rename that parameter"),
        (
            "model",
            "from torch import nn\nbad = nn.Linear(7, 6)\n",
            r"(?s)batch of the shape \(4, 8\).*cannot be mult",
        ),
        ("model", "from torch import nn\nbad = nn.Linear(8, 2)\n", r"returned the shape \(4, 2\).*\(4, 6\)"),
        ("dataset", "def bad():\n    return open('nowhere')\n", r"(?s)line 2.*FileNotFoundError"),
        ("dataset", "def bad():\n    return 1, 2, 3\n", "must return .x_train"),
        ("topology", "def bad(agents):\n    return [(0, 1)]\n", "must return a networkx Graph"),
        ("partition", "def bad(ctx):\n    return [[0]] * ctx.holders\n", "disjoint"),
    ],
)
def test_a_plug_in_that_cannot_work_starts_nothing(kind, source, message):
    Path("bad.py").write_text(source)
    with pytest.raises(BadInput, match=message):
        run_blobs(**{kind: "bad.py:bad"})
    assert not Path("runs").exists()


def test_state_that_would_not_come_back_from_a_checkpoint_is_refused():
    def hoarder(own, inbox, ctx):
        ctx.state.setdefault("past", set()).add(own.clone())
        return own

    with pytest.raises(RunFailed, match="rule/model/past cannot be checkpointed"):
        run_blobs(rule=hoarder, transport="inproc")


def test_a_pickle_that_byzmesh_did_not_name_is_never_opened():
    Path("data.pkl").write_bytes(b"cos\nmkdir\n(S'opened'\ntR.")
    with pytest.raises(BadInput):
        byzmesh.run(Experiment(dataset="data.pkl"))
    assert not Path("opened").exists()


def at_round_5(kind, expression):
    """A component that works, except that in round 5 it gives `expression` of a vector x."""
    sources = {
        "rule": f"def mine(own, ctx):\n    x = own\n    return {expression} if ctx.round == 5 else x",
        "attack": f"def mine(ctx):\n    x = ctx.model\n    return {expression} if ctx.round == 5 else x",
        "algorithm": f"""
        def mine(agent):
            agent.step()
            x = (yield {{"model": agent.model}}).aggregate("model")
            agent.model = {expression} if agent.round == 5 else x
        """,
        "model": f"""
        class mine(torch.nn.Linear):
            calls = 0

            def __init__(self):
                super().__init__(8, 6)

            def forward(self, batch):
                x = super().forward(batch)
                self.calls += self.training and len(batch) == 32  # the trial's batches are smaller
                return {expression} if self.training and self.calls == 6 else x
        """,
    }
    return SMALL | {kind: plugin(sources[kind])}


@pytest.mark.parametrize("kind", ["rule", "attack", "algorithm", "model"])
def test_an_error_names_its_round_and_in_one_process_keeps_its_cause(kind):
    with pytest.raises(RunFailed, match=rf"The {kind} .*mine\.py:mine raised KeyError.*round 5") as failure:
        run_inproc(**at_round_5(kind, "{}['lacking']"))
    cause = failure.value.__cause__
    assert (type(cause), cause.args) == (KeyError, ("lacking",))
    assert traceback.extract_tb(cause.__traceback__)[-1].filename.endswith("mine.py")


@pytest.mark.parametrize("kind", ["rule", "attack", "algorithm", "model"])
def test_nan_from_finite_inputs_names_the_plug_in_that_made_it(kind):
    results = run_inproc(**at_round_5(kind, "x * torch.nan"))
    (note,) = [note for note in results.summary["notes"] if "NaN" in note]
    assert re.match(rf"The {kind} .*mine\.py:mine returned NaN or infinity in round 5 .*from finite inputs", note)
    assert results.status == ("finished" if kind == "attack" else "diverged")


def test_plug_ins_that_only_pass_nan_on_are_not_blamed():
    def passing(own, inbox):
        return (own + inbox.mean(dim=0)) / 2

    results = run_inproc(algorithm=DSGD, rule=passing, lr=1e30, schedule="constant", agents=3)
    assert (results.status, results.summary["notes"]) == ("diverged", [])
    notes = run_inproc(algorithm=DSGD, **at_round_5("rule", "x * torch.nan")).summary["notes"]
    assert [note.split()[1] for note in notes] == ["rule"]


def test_an_attack_gets_aligned_tensors_so_that_its_products_repeat():
    source = """
    def mine(ctx):
        shown = [ctx.model, ctx.honest, ctx.mean, ctx.average, ctx.offset({}), ctx.rule(ctx.mean), *ctx.seen.values()]
        assert not any(tensor.data_ptr() % 64 for tensor in shown)
        return -ctx.mean
    """
    assert run_blobs(attack=plugin(source), byz=2, transport="inproc").status == "finished"
