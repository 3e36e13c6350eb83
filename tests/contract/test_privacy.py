"""Private runs: what they count, what they refuse, and that the reported ε holds."""

import json
import math
from itertools import cycle
from pathlib import Path

import numpy as np
import pytest
import torch
from components import BASELINES, EVERY_ALGORITHM, EVERY_ATTACK, EVERY_COMPRESSOR, EVERY_RULE
from harness import (
    blobs,
    csv_rows,
    cut_back_and_resumed,
    extended,
    final_models,
    planned,
    plugin,
    replayed,
    run_inproc,
    untimed,
)
from memory import drafted, played
from oracle import ZOO
from scipy.stats import beta
from torch import nn

from agent.runtime import blocks
from byzmesh import BadInput, RunFailed, compare, plot, replay, report, stability, sweep
from byzmesh.learning.modules.linear import SoftmaxGradient
from byzmesh.privacy import draws
from byzmesh.privacy.accounting import epsilon_of
from byzmesh.privacy.config import Privacy
from byzmesh.privacy.ledger import Ledger
from byzmesh.runlog.records import RunFolder
from byzmesh.runlog.reports import plots

JOB = {"agents": 3, "topology": "complete", "rounds": 12, "eval_every": 6, "batch_size": 4, "privacy": "epsilon=2"}


def ledgers(results):
    return [Ledger(**agent["ledger"]) for agent in results.summary["agents"] if agent["ledger"]]


def lower_bound(with_canary, without, thresholds):
    """On ε at δ = 1e-5, with 99% confidence: Clopper and Pearson's intervals, shared out over the thresholds."""
    level, found = 0.01 / (2 * len(thresholds)), [0.0]
    for threshold in thresholds:
        hits, alarms = (int((scores > threshold).sum()) for scores in (with_canary, without))
        least = beta.ppf(level, hits, len(with_canary) - hits + 1) if hits else 0
        most = beta.ppf(1 - level, alarms + 1, len(without) - alarms) if alarms < len(without) else 1
        found.append(np.log(max(least - 1e-5, 1e-9) / most))
    return max(found)


def in_fours(ctx):
    return list(np.arange(4 * ctx.holders).reshape(-1, 4))


@pytest.mark.parametrize("broken", [None, "clipping", "noise"])
def test_a_canary_shows_no_more_than_the_reported_epsilon_unless_the_mechanism_is_broken(monkeypatch, broken):
    # Agents that train alone are so many independent runs. Every second one holds the only sample with feature 0.
    agents, rounds = 300, 8
    x, y = np.zeros((4 * agents, 2), np.float32), np.arange(4 * agents) % 2
    x[:, 1], x[::8, 0] = y, 1000
    add_clipped = SoftmaxGradient.add_clipped
    if broken == "clipping":
        monkeypatch.setattr(SoftmaxGradient, "add_clipped", lambda self, x, y, clip: add_clipped(self, x, y, 1e9))
    if broken == "noise":
        monkeypatch.setattr(draws, "gaussian", lambda words, count, deviation: np.zeros(count, np.float32))
    job = {"agents": agents, "topology": "ring", "rule": "none", "partition": in_fours, "batch_size": 2, "init": 0}
    job |= {"rounds": rounds, "lr": 1e-5, "l2": 0, "schedule": "constant", "privacy": "epsilon=2"}
    results = run_inproc(dataset=(x, y, x[1:5], y[1:5]), **job)
    models = np.array(list(final_models(results).values()))
    scores = (models[:, 0] - models[:, 2]) / 2**0.5  # along the canary's gradient
    deviation = 1e-5 * results.summary["agents"][0]["noise"] / 2 * rounds**0.5
    measured = lower_bound(scores[::2], scores[1::2], deviation * np.array([0.02, 1, 2, 4]))
    assert 1.99 < results.summary["epsilon"] <= 2
    assert (measured > results.summary["epsilon"]) == bool(broken)
    assert scores[::2].mean() > 0, "the canary must leave a trace"


def test_each_agent_gets_the_noise_for_its_shard_and_epsilon_is_the_worst():
    results = run_inproc(**JOB | {"privacy": "noise=1.1,clip=2,delta=1e-4", "agents": 4, "byz": 1})
    honest = [agent for agent in results.summary["agents"] if agent["role"] == "honest"]

    def spent(agent, k):
        return epsilon_of(Ledger([k]), 1.1, 4 / agent["samples"], Privacy(delta=1e-4))

    assert len({agent["epsilon"] for agent in honest}) == 3
    assert [agent["epsilon"] for agent in honest] == [spent(agent, 12) for agent in honest]
    assert [row["epsilon"] for row in results.metrics] == [max(spent(a, k) for a in honest) for k in (0, 6, 12)]
    rows = csv_rows(results.folder / "agents.csv")
    assert [float(row["epsilon"]) for row in rows] == [spent(a, k) for k in (0, 6, 12) for a in honest]
    assert results.summary["epsilon"] == results.metrics[-1]["epsilon"]
    assert [agent["epsilon"] for agent in results.summary["agents"] if agent not in honest] == [None]
    assert "epsilon" not in run_inproc(**JOB | {"privacy": "none"}).summary


def test_a_step_size_that_is_too_large_for_the_noise_is_noted():
    assert "too large for the noise" in run_inproc(**JOB | {"lr": 20}).summary["notes"][-1]


@pytest.mark.parametrize(
    ("settings", "ledger"),
    [
        ({}, Ledger([12])),
        ({"local_steps": 3, "momentum": 0.5}, Ledger([36])),
        ({"algorithm": "storm"}, Ledger([12, 11])),
        ({"algorithm": "sam"}, Ledger([12, 12])),
        ({"algorithm": "dsgd:gossip=3"}, Ledger([12])),
        ({"algorithm": "centralized", "local_steps": 2}, Ledger([24])),
        ({"algorithm": "fedavg"}, Ledger([12])),
        ({"algorithm": "fedavg", "peers": 2}, None),
        ({"churn": "1:leave=3,join=8"}, None),
        ({"optimizer": "adam", "model": "mlp:hidden=3", "lr": 0.01, "batch_size": "full"}, Ledger([12])),
    ],
    ids=str,
)
def test_every_agent_ends_at_the_epsilon_that_was_asked_for(settings, ledger):
    results = run_inproc(**JOB | {"lr": 0.05} | settings)
    spent = [agent["epsilon"] for agent in results.summary["agents"] if agent["role"] == "honest"]
    assert all(1.99 < each <= 2 for each in spent), spent
    assert not results.summary["notes"]
    assert ledgers(results) == [ledger] * 3 if ledger else min(each.gradients for each in ledgers(results)) < 12


def test_the_gradients_of_a_plug_in_are_planned_by_a_trial():
    source = """
    def mine(agent):
        if agent.round % 4 == 0:
            agent.state["mean"] = agent.gradient(batch=agent.batch("full"))
        batch = agent.batch()
        g = agent.gradient(batch=batch) - agent.gradient(at=agent.model * 0, batch=batch) + agent.state["mean"]
        agent.model = (yield {"model": agent.model - agent.lr * g}).aggregate("model")
    """
    results = run_inproc(**JOB, algorithm=plugin(source))
    assert ledgers(results) == [Ledger([12, 12], full=3)] * 3
    assert 1.99 < results.summary["epsilon"] <= 2


def test_a_resumed_run_has_the_bits_and_the_epsilon_of_an_unbroken_one():
    job = JOB | {"checkpoint_every": 4, "algorithm": "storm"}
    whole, again = run_inproc(**job), cut_back_and_resumed(run_inproc(**job))
    assert again.summary["model_sha256"] == whole.summary["model_sha256"]
    assert untimed(again.metrics) == untimed(whole.metrics)
    replayed(again.folder)


def test_more_rounds_spend_more_and_say_so():
    results = extended(run_inproc(**JOB), 48)
    assert ledgers(results) == [Ledger([48])] * 3
    assert results.summary["epsilon"] > 3
    assert "not the 2 that its noise was chosen for" in results.summary["notes"][0]


@pytest.mark.parametrize("settings", [{"privacy": "noise=1,secret=true"}, {"sync": "stale:rounds=1"}], ids=str)
def test_rounds_that_would_not_repeat_stay_spent_after_a_resume(settings):
    again = cut_back_and_resumed(run_inproc(**JOB | {"checkpoint_every": 4} | settings))
    assert ledgers(again) == [Ledger([16], lost=4)] * 3
    assert again.metrics[-1]["epsilon"] == again.summary["epsilon"]


def test_a_round_that_is_played_again_gets_other_noise_and_still_replays():
    job = JOB | {"checkpoint_every": 4, "sync": "stale:rounds=1", "privacy": "noise=1000", "l2": 0, "init": 0}

    def last_steps(results):
        folder = RunFolder(results.folder)
        return (folder.read_snapshots(12, [0])[0]["model"] - folder.read_snapshots(8, [0])[0]["model"]).copy()

    results = run_inproc(**job | {"eval_every": 4, "keep_snapshots": "all", "algorithm": keeps_to_itself})
    steps = [last_steps(results)]
    for _ in range(2):
        results = cut_back_and_resumed(results)
        steps.append(last_steps(results))
    assert abs(np.corrcoef(steps) - np.eye(3)).max() < 0.5
    assert ledgers(results) == [Ledger([20], lost=8)] * 3
    replayed(results.folder)


def keeps_to_itself(agent):
    agent.step()
    yield {"model": agent.model}


def test_under_async_each_agent_spends_by_its_own_steps():
    job = JOB | {"sync": "async", "compute": ["time=10ms", "0:time=50ms"], "duration": "1s", "privacy": "noise=1"}
    results = run_inproc(**job | {"rounds": None, "eval_every": None, "partition": "iid"})
    slow, fast, _ = results.summary["agents"]
    assert 0 <= slow["ledger"]["drawn"][0] - slow["steps"] <= 1
    assert 0 <= fast["ledger"]["drawn"][0] - fast["steps"] <= 1
    assert fast["steps"] > 4 * slow["steps"]
    assert results.summary["epsilon"] >= fast["epsilon"] > 1.5 * slow["epsilon"]
    with pytest.raises(BadInput, match="Add --rounds"):
        run_inproc(**job | {"rounds": None, "eval_every": None, "privacy": "epsilon=3"})


def test_secret_noise_does_not_follow_from_the_seed_and_cannot_be_replayed():
    one, other = (run_inproc(**JOB | {"privacy": "epsilon=2,secret=true"}) for _ in range(2))
    assert one.summary["model_sha256"] != other.summary["model_sha256"]
    assert one.summary["epsilon"] == other.summary["epsilon"]
    with pytest.raises(BadInput, match="drawn in secret"):
        replay(one.folder)


def test_agents_have_noise_of_their_own_and_the_same_bits_in_any_block(monkeypatch):
    draft = drafted(**JOB | {"rule": "none", "privacy": "noise=1000", "l2": 0, "init": 0})
    together = played(draft)
    assert abs(np.corrcoef(list(together.models.values())) - np.eye(3)).max() < 0.5
    monkeypatch.setattr(blocks, "CACHED_ENTRIES", 1)
    assert played(draft).bits() == together.bits()


ON_A_GRAPH = [name for name in EVERY_ALGORITHM if name not in (*BASELINES, "pens", "rsa")]
PARTS = zip(
    EVERY_ATTACK, cycle(name for name in EVERY_RULE if name != "ubar"), cycle(ON_A_GRAPH), cycle(EVERY_COMPRESSOR)
)


@pytest.mark.parametrize(("attack", "rule", "algorithm", "compress"), list(PARTS))
def test_it_works_with_every_part(attack, rule, algorithm, compress):
    job = JOB | {"agents": 8, "byz": 1, "rounds": 3, "privacy": "noise=1"}
    records = played(drafted(**job, attack=attack, rule=rule, algorithm=algorithm, compress=compress))
    assert np.isfinite(list(records.models.values())).all()
    assert all(Ledger(**ledger).gradients >= 3 for (ledger,) in records.counted("ledger").values())


@pytest.mark.parametrize(
    ("name", "optimizer", "gradients"),
    [
        ("plain", "sam", [4, 4]),
        ("float64", "adam", [4]),
        ("random transforms", "sgd", [4]),
        ("tokens", "adam", [4]),
        ("a loss with parameters", "sgd", [4]),
        ("a dict of inputs", "sgd", [4]),
        ("unequal lengths", "sgd", [4]),
        ("a frozen part in eval()", "sgd", [4]),
        ("evaluation fills a cache", "sgd", [4]),
    ],
)
def test_it_works_with_the_models_and_optimizers_of_users(name, optimizer, gradients):
    draft = drafted(**ZOO[name].experiment(optimizer) | {"rounds": 2, "privacy": "epsilon=2"})
    (ledger,) = played(draft).counted("ledger")[0]
    assert ledger["drawn"] == gradients
    privacy = draft.plan.privacy
    assert 1.99 < epsilon_of(Ledger(**ledger), privacy.noises[0], draft.plan.sampling_rate(0), privacy) <= 2


def test_without_noise_and_clipping_a_full_batch_gives_the_plain_run(monkeypatch, pictures):
    monkeypatch.setattr(draws, "gaussian", lambda words, count, deviation: np.zeros(count, np.float32))
    for more in ({"model": "softmax", "momentum": 0.5}, {"model": "mlp:hidden=3", "optimizer": "adam", "lr": 0.01}):
        job = pictures | {"agents": 2, "rounds": 3, "batch_size": "full", "clip_norm": 0.5} | more
        plain, private = (played(drafted(**job, privacy=each)).models[0] for each in ("none", "noise=1,clip=1e6"))
        np.testing.assert_allclose(private, plain, atol=1e-5)


class Remembering(nn.Linear):
    def __init__(self, shape, classes):
        super().__init__(shape[0], classes)
        self.seen = {}

    def forward(self, x):
        if self.training:
            self.seen["last"] = x.detach().mean(dim=0)
        return super().forward(x)


class Centring(nn.Linear):
    def __init__(self, shape, classes):
        super().__init__(shape[0], classes)

    def forward(self, x):
        return super().forward(x - x.mean(dim=0) if self.training else x)


class CentringAtRandom(Centring):
    def forward(self, x):
        return nn.functional.dropout(super().forward(x), 0.1, self.training)


class AtRandom(nn.Linear):
    def __init__(self, shape, classes):
        super().__init__(shape[0], classes)

    def forward(self, x):
        return super().forward(nn.functional.dropout(x, 0.1, self.training))


class RelativeToTheFirst(nn.Module):
    first = None

    def forward(self, output, target):
        losses = nn.functional.cross_entropy(output, target, reduction="none")
        self.first = self.first or float(losses.detach().mean())
        return losses / self.first


def weighted(output, target):
    return nn.functional.cross_entropy(output, target, torch.arange(1.0, output.shape[1] + 1))


def hooking(model, lr):
    model.register_forward_hook(lambda *arguments: None)
    return torch.optim.SGD(model.parameters(), lr)


def stale(agent):
    batch = agent.state.setdefault("batch", agent.batch())
    agent.model = (yield {"model": agent.model - agent.gradient(batch=batch)}).aggregate("model")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"rule": "ubar"}, "judges models on the agent's data"),
        ({"algorithm": "pens:peers=1"}, "agent.loss"),
        ({"algorithm": stale}, "batch of an earlier round"),
        ({"model": Remembering}, "keeps something of the samples"),
        ({"model": Centring}, "not the mean of its samples' gradients"),
        ({"model": CentringAtRandom}, "not the mean of its samples' gradients"),
        ({"loss": RelativeToTheFirst}, "loss.first keeps something of the samples"),
        ({"loss": weighted, "model": AtRandom}, 'reduction="none"'),
        ({"loss": weighted}, 'reduction="none"'),
        ({"optimizer": hooking}, "by hooks"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_the_guarantee_does_not_cover_is_refused(settings, message):
    with pytest.raises(BadInput, match=message):
        planned(**JOB | settings)
    planned(**JOB | settings | {"privacy": "none"})


@pytest.mark.parametrize(
    ("name", "optimizer", "message"),
    [
        ("batch norm, dropout, a lazy layer", "sgd", "Use GroupNorm"),
        ("buffers are assigned", "sgd", "changes centre"),
        ("a plain number counts steps", "sgd", "changes steps"),
        ("weight.data is assigned", "sgd", "changes its own weights"),
        ("a loss on pairs", "sgd", "not the mean"),
        ("plain", "lbfgs", "closure returns no loss"),
    ],
)
def test_models_and_optimizers_that_read_the_data_otherwise_are_refused(name, optimizer, message):
    with pytest.raises(BadInput, match=message):
        drafted(**ZOO[name].experiment(optimizer), privacy="epsilon=2")


def test_built_in_batch_norm_is_refused_with_its_option(pictures):
    with pytest.raises(BadInput, match="Give it norm=group"):
        drafted(**pictures, privacy="epsilon=2")


def test_a_loss_that_no_trial_saw_stops_the_run():
    rule = plugin("def mine(own, inbox, ctx):\n    return own * (1 + ctx.loss(own) if ctx.round == 5 else 1)\n")
    with pytest.raises(RunFailed, match=r"ctx\.loss"):
        run_inproc(**JOB, rule=rule)


class ScaledByTheLargest(nn.Linear):
    def __init__(self, shape, classes):
        super().__init__(shape[0], classes)
        self.largest = 10.0

    def forward(self, x):
        if self.training:
            self.largest = max(self.largest, float(x.abs().max()))
        return super().forward(x / self.largest)


def test_an_outlier_that_the_model_remembers_stops_the_run():
    x, y = np.random.default_rng(0).normal(size=(600, 4)).astype(np.float32), np.arange(600) % 2
    x[457] = 100
    np.savez("data.npz", x_train=x[:500], y_train=y[:500], x_test=x[500:], y_test=y[500:])
    job = JOB | {"dataset": "data.npz:normalize=false", "model": ScaledByTheLargest, "batch_size": "full", "lr": 0.1}
    with pytest.raises(RunFailed, match=r"model\.largest keeps something of the samples"):
        run_inproc(**job)


class ThroughAList(nn.Linear):
    def __init__(self, shape, classes):
        super().__init__(shape[0], classes)
        self.listed = [self.weight]

    def forward(self, x):
        return nn.functional.linear(x, self.listed[0], self.bias)


def hooked(shape, classes):
    model = nn.Linear(shape[0], classes)
    model.bias.register_hook(lambda gradient: gradient / 2)
    return model


@pytest.mark.parametrize("model", [ThroughAList, hooked])
def test_a_model_whose_gradient_vmap_would_get_wrong_is_trained_as_without_privacy(monkeypatch, model):
    monkeypatch.setattr(draws, "gaussian", lambda words, count, deviation: np.zeros(count, np.float32))
    job = {"agents": 2, "rounds": 2, "batch_size": "full", "samples": 6, "model": model, "lr": 0.5}
    plain, private = (played(drafted(**job, privacy=each)).models[0] for each in ("none", "noise=1,clip=1e6"))
    np.testing.assert_allclose(private, plain, atol=1e-5)


def test_dropout_does_not_keep_a_model_from_vmap():
    def model(shape, classes):
        return nn.Sequential(nn.Linear(shape[0], 8), nn.Dropout(), nn.Linear(8, classes))

    assert planned(**JOB, model=model).privacy.vectorized
    assert planned(**JOB, model=AtRandom).privacy.vectorized


def test_twin_runs_refuse_secret_noise():
    with pytest.raises(BadInput, match="Leave secret=true out"):
        stability(blobs(**JOB | {"privacy": "noise=1,secret=true"}), 1)


def test_without_the_library_it_says_how_to_install_it(monkeypatch):
    monkeypatch.setattr("importlib.util.find_spec", lambda name: None)
    with pytest.raises(BadInput, match=r'pip install "\.\[privacy\]"'):
        planned(**JOB)


def test_a_report_and_a_comparison_show_what_was_spent(unpainted, capsys):
    private, plain = run_inproc(**JOB | {"privacy": "noise=1"}), run_inproc(**JOB | {"privacy": "none"})
    capsys.readouterr()
    compare([private.folder, plain.folder], out="both.html")
    spent = f"{math.ceil(private.summary['epsilon'] * 1e4) / 1e4:.4f}"
    for text in (capsys.readouterr().out, Path("both.html").read_text()):
        assert spent in text
        assert "∞" in text
    report(private.folder)
    assert "The ε that each honest agent has spent, at δ = 1e-05." in (private.folder / "report.html").read_text()


def test_a_sweep_varies_epsilon_and_plots_against_what_was_spent(cells_here, unpainted, monkeypatch):
    base = {"dataset": planned().settings.dataset, "agents": 3, "topology": "complete", "rounds": 4, "eval_every": 4}
    grid = {"privacy.clip": [0.5], "privacy.epsilon": [1, 8, "none"]}
    Path("a.yaml").write_text(
        json.dumps({"format": 2, "base": base, "grid": grid, "show": ["test_accuracy", "epsilon"]})
    )
    sweep("a.yaml", out="swept", quiet=True)
    assert [cell.given.privacy for cell in cells_here] == ["epsilon=1,clip=0.5", "epsilon=8,clip=0.5", "none"]
    spent = [row["epsilon"] for row in csv_rows("swept/results.csv")]
    assert [float(each) for each in spent[:2]] == pytest.approx([1, 8], rel=0.01)
    assert spent[2] == ""
    figures, page = [], plots._page
    monkeypatch.setattr(plots, "_page", lambda *arguments: figures.append(page(*arguments)) or figures[-1])
    plot("swept", x="epsilon", quiet=True)
    axes = figures[-1].axes[0]
    assert axes.lines[0].get_xdata().tolist() == [float(each) for each in spent[:2]]
    assert [label.get_text() for label in axes.get_xticklabels()] == ["1", "8", "∞"]
    assert "| no privacy.clip |" in Path("swept/table.md").read_text()
    Path("b.yaml").write_text(json.dumps({"format": 2, "base": base, "grid": {"privacy.clip": [1, 2]}}))
    with pytest.raises(BadInput, match="has none"):
        sweep("b.yaml", out="other", quiet=True)
