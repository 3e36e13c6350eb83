"""Data that comes by site."""

from pathlib import Path

import numpy as np
import pytest
from harness import CASES, csv_rows, planned, run_inproc

import byzmesh
from byzmesh import BadInput, Experiment
from launcher.planning.draft import draw_plan

SITES = {"dataset": f"{CASES}/sites.csv:label=y,site=site,test=sites-test.csv,normalize=false", "partition": "site"}
WORKED = SITES | {"task": "regression", "holders": "honest", "batch_size": "full", "lr": 0.1, "schedule": "constant"}
WORKED |= {"init": 0}


def test_regression_by_site_gives_the_worked_case():
    results = run_inproc(**WORKED, rounds=12, topology="ring", no_report=False)
    summary, rows = results.summary, csv_rows(CASES / "sites-test.csv")
    found = [summary[key] for key in ("train_loss", "test_loss", "consensus_error")]
    assert found == pytest.approx([3.716529, 5.086757, 0.112177], abs=1e-4)

    def loss(model, site):
        table = np.array([[*row.values()][1:] for row in rows if row["site"] == site], float)
        return np.mean((model.predict(table[:, :-1]) - table[:, -1]) ** 2)

    names = [agent["site"] for agent in summary["agents"]]
    assert names == ["s1", "s2", "s3", "s4", "s5", "s6"]
    own = [loss(results.load_model(n), site) for n, site in enumerate(names)]
    assert [agent["site_test_loss"] for agent in summary["agents"]] == pytest.approx(own, rel=1e-5)
    assert (summary["worst_site"], summary["worst_site_test_loss"]) == (names[np.argmax(own)], pytest.approx(max(own)))
    assert summary["worst_site_test_r2"] == min(agent["site_test_r2"] for agent in summary["agents"])
    population = np.mean([loss(results.load_model(), site) for site in names])
    assert summary["generalization_error"] == pytest.approx(population - summary["train_loss"], rel=1e-5)
    assert csv_rows(results.folder / "agents.csv")[-1]["site"] == "s6"
    assert "s1 (worst)" in (results.folder / "report.html").read_text()


def marked(names=("b10", "b9", "A", "c"), **changes):
    """The first feature tells each row's site."""
    site = np.random.default_rng(0).choice(len(names), 200, p=np.arange(1, len(names) + 1) / sum(range(len(names) + 1)))
    x, y, site = np.column_stack([site, np.arange(200)]) / 200, np.arange(200) % 2, np.array(names)[site]
    arrays = {"x_train": x[:150], "y_train": y[:150], "site_train": site[:150]}
    arrays |= {"x_test": x[150:], "y_test": y[150:], "site_test": site[150:]} | changes
    np.savez("d.npz", **{key: value for key, value in arrays.items() if value is not None})
    return {"dataset": "d.npz:normalize=false", "partition": "site", "agents": None}


@pytest.mark.parametrize(
    "more", [{}, {"split": "reshuffled"}, {"split": "reshuffled", "validation": 0.3, "samples": 20}]
)
def test_sites_stay_with_their_rows(more):
    draft, official = (draw_plan(Experiment(**marked(), **each), None) for each in (more, {}))
    assert draft.plan.data.site_names == ["A", "b9", "b10", "c"]
    marks = [set((200 * draft.dataset.train.x[shard, 0]).round()) for shard in draft.shards]
    assert marks == [{2}, {1}, {0}, {3}]
    assert (np.array([2, 1, 0, 3])[draft.dataset.test.site] == (200 * draft.dataset.test.x[:, 0]).round()).all()
    assert np.bincount(draft.dataset.test.site).tolist() == np.bincount(official.dataset.test.site).tolist()
    assert (draft.dataset.test.x[:, 1].min() < 0.75) == bool(more)
    assert sum(map(len, draft.shards)) == (80 if "samples" in more else 150)


@pytest.mark.parametrize(("holders", "agents", "held"), [("all", 4, [0, 1, 2, 3]), ("honest", 5, [0, None, 1, 2, 3])])
def test_the_sites_set_the_number_of_agents(holders, agents, held):
    job = marked() | {"holders": holders, "byz_ids": [1]}
    assert [agent.site for agent in planned(**job).agents] == held
    assert len(byzmesh.topology(Experiment(**job, dry_run=True, quiet=True))["agents"]) == agents


def test_a_site_without_test_rows_has_no_metrics_and_says_so():
    summary = run_inproc(**marked(site_test=np.array(["A", "b9"] * 25)), rounds=2).summary
    assert "no rows of the site(s) b10, c" in " ".join(summary["warnings"])
    losses = [agent["site_test_loss"] for agent in summary["agents"]]
    assert (losses[2:], summary["generalization_error"]) == ([None, None], None)
    assert summary["site_test_loss"] == pytest.approx(np.mean(losses[:2]))


@pytest.mark.parametrize("more", [{}, {"samples": 10}])
def test_naming_sites_deals_by_them(more):
    job = marked() | more
    plan = planned(**job | {"partition": None})
    assert (plan.settings.partition, plan.agents) == ("site", planned(**job).agents)
    assert not planned(**job | {"partition": "dirichlet"}).by_site
    with pytest.raises(BadInput, match=r"need 4 agents, not 10.* such as --partition dirichlet"):
        planned(**job | {"partition": None, "agents": 10})


def test_an_experiment_file_keeps_its_way_of_dealing_sites():
    job = marked() | {"partition": None, "rounds": 1}
    first = run_inproc(**job)
    again = byzmesh.run(Experiment.from_file(first.folder / "experiment.yaml", quiet=True, no_report=True))
    assert (again.settings["partition"], again.summary["model_sha256"]) == ("site", first.summary["model_sha256"])
    Path("old.yaml").write_text("format: 1")
    assert draw_plan(Experiment.from_file("old.yaml", dataset="d.npz"), None).plan.settings.partition == "dirichlet"


def test_unused_sites_are_pointed_out():
    warnings = " ".join(planned(**marked() | {"partition": "iid"}).warnings)
    assert "4 sites, and the partition iid gives each agent a mix of their rows." in warnings
    assert "--partition" not in warnings


@pytest.mark.parametrize(
    ("data", "settings", "message"),
    [
        ({}, {"agents": 10}, "4 sites of the training set need 4 agents, not 10"),
        ({}, {"validation": 148}, "--validation takes every row of the site"),
        ({"site_train": None, "site_test": None}, {}, "needs data with sites"),
        ({"site_test": None}, {}, "Give site_train and site_test"),
        ({"site_train": np.zeros(7)}, {}, "150 samples and site_train 7"),
        ({"names": ("North", "north")}, {}, "the sites 'North' and 'north'"),
    ],
)
def test_sites_that_do_not_fit_are_refused(data, settings, message):
    with pytest.raises(BadInput, match=message):
        planned(**marked(**data) | settings)
