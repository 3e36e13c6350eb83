"""When a run has diverged, and which agents it has left behind."""

import pytest

from byzmesh.runlog.records.metrics import own_measures
from byzmesh.runlog.results.headline import headline
from byzmesh.runlog.results.health import Health
from byzmesh.runlog.results.own_models import over_agents


def health(start, own, average=None, metrics=None):
    """A model is a test loss, or a dict of figures."""

    def model(given):
        return {"train_loss": 1, "test_loss": 1} | (given if isinstance(given, dict) else {"test_loss": given})

    measures, agents = own_measures(metrics or {}, False), dict(enumerate(map(model, own)))
    last = model(own[0] if average is None else average) | over_agents(agents.values(), measures)
    return Health({} if start is None else model(start), last, agents, measures)


@pytest.mark.parametrize(
    ("start", "own", "average", "diverged"),
    [
        (2.3, [2.6e28, 2.6e28], None, True),
        (2.3, [0.4, 2301], 0.5, True),
        (2.3, [0.4, 2299], 0.5, False),
        (2.3, [0.4, 0.4], 2301, True),
        (2.3, [0.4, None], 0.5, True),
        (1e-9, [2.3, 30], None, False),
        (0, [1e6, 1e6], None, True),
        (-1e-4, [0.5, -0.9], None, False),
        (-3, [-1e5, -1e5], None, False),
        (-3, [4000, -3], None, True),
        (1e9, [1e10, 1e10], None, False),
        (None, [1e10, 1e10], None, False),
        (1e-3, [{"test_loss": 5e3, "test_r2": 0.99}], None, False),  # large units, from a trained start
        (1e-8, [{"test_loss": 1e-2, "test_r2": -1e6}], None, True),  # small units
    ],
)
def test_a_run_has_diverged_once_any_model_has_blown_up(start, own, average, diverged):
    assert health(start, own, average).diverged == diverged


def test_the_notes_name_the_agents_that_diverged():
    assert list(health(2, [0.4, 3e8, None], 0.5).notes()) == [
        "The own model of agent 2 has a loss that is not finite.",
        "The own model of agent 1 has blown up: its test loss rose from 2.0000 to 3.00e+08.",
    ]


@pytest.mark.parametrize(
    ("name", "better", "values", "behind"),
    [
        ("accuracy", "higher", [0.9, 0.0005, 0.9, 0.75, 0.9], [1]),
        ("r2", "higher", [0.9, 0.9, 0.5], [2]),
        ("r2", "higher", [-50, -51, -50], []),
        ("perplexity", "lower", [20, 55, 2, 20, 30], [1]),
        ("loss", "lower", [0.4, 0.4, 2.3], [2]),
        ("loss", "lower", [1e-4, 1e-4, 9e-4], []),
        ("loss", "lower", [-5, -5, -4, 1, -5], [3]),
    ],
)
def test_far_behind_follows_the_direction_of_the_metric(name, better, values, behind):
    found = health(2.3, [{f"test_{name}": value} for value in values], metrics={name: better})
    assert found.left_behind == behind
    assert found.last[f"worst_test_{name}"] == (min if better == "higher" else max)(values)


@pytest.mark.parametrize(
    ("metrics", "first"),
    [({}, []), ({"spread": None}, ["local_test_spread", "test_spread"])],
)
def test_the_loss_is_in_the_headline_unless_a_metric_can_name_the_worst_agent(metrics, first):
    row = health(1, [{f"test_{name}": 1 for name in metrics}], metrics=metrics).last
    assert headline(row) == [*first, "local_test_loss", "worst_test_loss", "test_loss"]


def personal_health(own, average=1):
    """A model is its accuracy and its loss on its own mix, and its accuracy and loss on the whole test set."""
    names = ("personal_test_accuracy", "personal_test_loss", "test_accuracy", "test_loss")
    plain = health(2, [dict(zip(names, each, strict=True)) for each in own], average, {"accuracy": "higher"})
    start, last = plain.start | {names[1]: 2}, plain.last | {names[0]: 0.5}
    return Health(start, last, plain.own, plain.directions, {names[1]: "lower", names[0]: "higher"})


def test_a_personal_model_is_behind_by_its_own_data_unless_its_task_is_the_broader_one():
    usual, narrow, broad, wrecked = (0.95, 1, 0.5, 1), (1.0, 1, 0.1, 1), (0.7, 1, 0.7, 1), (0.3, 1, 0.5, 1)
    found = personal_health([usual, usual, usual, narrow, broad, wrecked])
    assert found.left_behind == [5]
    assert "its personal test accuracy is as bad as 30.00%" in next(found.notes())


def test_a_personal_model_has_not_blown_up_while_it_serves_its_own_data():
    assert not personal_health([(0.9, 0.1, 0.1, 1e4)], average=1e4).diverged
    assert personal_health([(0.1, 1e4, 0.1, 1e4)]).diverged


@pytest.mark.parametrize(("end", "is_said"), [(50, True), (2.5, False), (1e9, False)])
def test_a_loss_that_noise_has_driven_up_is_told_of_unless_the_run_has_diverged(end, is_said):
    assert [note.endswith("Lower --lr, or tune it.") for note in health(2.3, [end, end]).drowned()] == [True] * is_said
