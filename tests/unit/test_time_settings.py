"""`--sync`, `--compute`, `--duration` and `--churn`, as they are typed and as they are refused."""

from pathlib import Path

import pytest
from harness import planned, plugin

from byzmesh import BadInput, Experiment
from byzmesh.core.timing import ENDLESS, Compute, Timetable


@pytest.mark.parametrize(("text", "seconds"), [("60s", 60), ("1.5 MIN", 90), ("2h", 7200), ("250ms", 0.25), ("90", 90)])
def test_a_duration_takes_units(text, seconds):
    assert Experiment(duration=text).duration == seconds


def test_yaml_may_spell_them_as_mappings():
    Path("job.yaml").write_text(
        "sync: {name: Stale, rounds: 2}\nduration: 1min\nchurn: {agent: 1, leave: 5, join: 9}\n"
        "compute:\n  - time=5ms\n  - {agent: 2, time: 50ms}\n"
    )
    given = Experiment.from_file("job.yaml")
    assert (given.sync, given.duration) == ("stale:rounds=2", 60)
    assert (given.churn, given.compute) == (("1:leave=5,join=9",), ("time=5ms", "2:time=50ms"))


def test_an_agents_own_time_adds_to_that_for_all():
    plan = planned(compute=["1:time=50ms", "time=5ms,jitter=1ms"], byz_ids=[2])
    assert plan.compute == {0: Compute(0.005, 0.001), 1: Compute(0.05, 0.001)}


@pytest.mark.parametrize(("rounds", "most"), [(None, ENDLESS), (2000, 2000)])
def test_only_rounds_that_were_given_limit_a_duration(rounds, most):
    assert planned(duration=1, rounds=rounds, eval_every=None).rounds == most


def test_a_timetable_ends_at_the_duration():
    timetable = Timetable(1.0, 0.3)
    assert [timetable.seconds(point) for point in range(timetable.last + 1)] == [0, 0.3, 0.6, 0.9, 1]
    assert [timetable.passed(seconds) for seconds in (0, 0.1 + 0.2, 0.31, 1, 1.01)] == [0, 0, 1, 3, 4]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"sync": "asynch"}, "async"),
        ({"sync": "stale:rounds=1.5"}, "whole number"),
        ({"sync": "async:rounds=1"}, "rounds"),
        ({"sync": "async", "transport": "gloo"}, "transport gloo needs lock-step.*--sync async"),
        ({"sync": "quorum:missing=1", "algorithm": "gradient-tracking"}, "gradient-tracking needs lock-step"),
        ({"sync": "stale", "algorithm": "exact-diffusion"}, "exact-diffusion needs lock-step"),
        ({"sync": "async", "algorithm": "push-sum"}, "push-sum needs lock-step"),
        ({"sync": "async", "compress": "sign"}, "--compress sign"),
        ({"sync": "async", "peers": 1}, "--peers"),
        ({"compute": "time=5"}, "with its unit"),
        ({"compute": "3:time=5ms"}, "agent 3, which does not exist"),
        ({"compute": "0-1:time=5ms"}, "is not an agent"),
        ({"compute": "2:time=5ms", "byz_ids": [2]}, "is Byzantine"),
        ({"compute": "time=2s", "round_timeout": 1}, "Raise it"),
        ({"duration": "1 fortnight"}, "such as 60s"),
        ({"eval_interval": "1s"}, "--duration"),
        ({"duration": "1h", "eval_interval": "1ms"}, "Raise --eval-interval"),
        ({"duration": 1, "rounds": None, "schedule": "cosine"}, "cosine needs the number of rounds"),
        ({"duration": 1, "rounds": None, "rule": "nnm+balance"}, "needs the number of rounds"),
        ({"duration": 1, "rounds": None, "rewire": 5}, "give --rounds"),
        ({"duration": 1, "rounds": None, "churn": "leave=0.1,away=2"}, "give --rounds"),
        ({"duration": 1, "diagnostics": True}, "Leave one out"),
        ({"churn": "leave=100,join=200"}, "join"),
        ({"churn": "leave=0.1"}, "needs leave and away"),
        ({"churn": "1:leave=0.1"}, "whole number"),
        ({"churn": "1:leave=9,join=5"}, "give --churn twice"),
        ({"churn": "7:leave=9"}, "does not exist"),
        ({"churn": ["1:leave=5,join=9", "1:leave=8"]}, "without having been back"),
        ({"churn": ["0:leave=5", "1:join=9", "2:leave=7,join=8"]}, "no honest agent is present in round 7"),
        ({"churn": "leave=0.5,away=1", "rounds": 10**8}, "Lower leave"),
    ],
)
def test_what_cannot_work_is_refused(settings, message):
    with pytest.raises(BadInput, match=message):
        planned(**settings)


def test_a_plugin_algorithm_can_ask_for_lock_step():
    source = "import byzmesh\n@byzmesh.needs_lock_step\ndef mine(agent):\n    yield {'model': agent.model}\n"
    with pytest.raises(BadInput, match="needs lock-step"):
        planned(algorithm=plugin(source), sync="async")


@pytest.mark.parametrize(
    ("settings", "warning"),
    [
        ({"sync": "quorum"}, "so it is full"),
        ({"sync": "quorum:missing=2"}, "wait for no neighbour"),
        ({"duration": 1}, "--eval-every has no effect"),
        ({"churn": "1:leave=40"}, "--churn has no effect"),
        (
            {"churn": "0:leave=5,join=9", "topology": "star"},
            "splits the honest agents that are present, first in round 5",
        ),
        ({"churn": "0:leave=5,join=9", "algorithm": "gradient-tracking"}, "not exact with churn"),
    ],
)
def test_what_may_mislead_is_warned_of(settings, warning):
    assert any(warning in each for each in planned(**settings).warnings)


def test_drawn_churn_keeps_its_share_away_and_spares_the_attackers():
    job = {"agents": 6, "byz_ids": [5], "churn": "leave=0.025,away=10"}
    plan = planned(rounds=1000, **job)
    assert sum(len(plan.away_in(k)) for k in range(1000)) / 5000 == pytest.approx(0.2, abs=0.03)
    assert {each.agent for each in plan.absences} == set(range(5))
    assert planned(rounds=100, **job).absences == [each for each in plan.absences if each.leave < 100]
