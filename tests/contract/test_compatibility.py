"""The API keeps its names, and the files of earlier versions are read."""

import json
import pkgutil
import sys

import pytest
from harness import SMALL, STORED, journal, plugin, run_inproc, sha
from mesh import mesh

import byzmesh
from agent.config import AgentConfig
from byzmesh.algorithms.messages import Profile
from byzmesh.core.files import write_record
from byzmesh.core.peer_sampling import PeerSampling
from byzmesh.core.plugins.cargo import unpickled
from byzmesh.core.plugins.registry import forget_plugins

RELEASED_API = [
    *("AttackContext", "BadInput", "Degree", "Experiment", "Results", "RuleContext", "RunFailed", "Study", "Traits"),
    *("compare", "cooperation", "paper", "report", "resume", "run", "stability", "sweep", "topology"),
]


@pytest.mark.parametrize("name", sorted({*RELEASED_API, "aggregate", *byzmesh.__all__}))
def test_the_package_offers_the_whole_api(name):
    assert name in set(byzmesh.__all__) & set(dir(byzmesh))
    assert (callable(getattr(byzmesh, name)), getattr(byzmesh, name).__name__) == (True, name)


def test_generated_projects_still_find_the_command():
    assert callable(pkgutil.resolve_name("launcher.cli:main"))


@pytest.mark.parametrize(
    ("module", "name", "now"),
    [
        ("agent.errors", "BadInput", "BadInput"),
        ("agent.rules.context", "RuleContext", "RuleContext"),
        ("agent.learning.dealing", "Deck", "PartitionContext"),
        ("agent.learning.schedules", "Pace", "ScheduleContext"),
        ("attacks.context", "Traits", "Traits"),
        ("launcher.experiment", "Experiment", "Experiment"),
    ],
)
def test_a_stored_object_may_name_a_class_that_has_moved(module, name, now):
    assert unpickled(f"c{module}\n{name}\n.".encode()) is getattr(byzmesh, now)


def run_whose_rule_imports_an_old_module(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "agent.errors", byzmesh.core.errors)
        rule = plugin("from agent.errors import BadInput\ndef mine(own):\n    return own")
        folder = run_inproc(rule=rule, diagnostics=True, **SMALL).folder
    forget_plugins()
    return folder


@pytest.mark.usefixtures("unpainted")
def test_a_run_whose_plug_in_no_longer_loads_reports_and_is_not_resumed(monkeypatch):
    folder = run_whose_rule_imports_an_old_module(monkeypatch)
    assert byzmesh.report(folder, quiet=True).status == "finished"
    before = {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
    with pytest.raises(byzmesh.BadInput, match=r"(?s)cannot go on.*The rule .*mine\.py.*agent\.errors"):
        byzmesh.resume(folder, rounds=99, quiet=True)
    assert {path: path.read_bytes() for path in before} == before


def test_diagnostics_that_would_need_such_a_plug_in_are_left_out_of_the_report(monkeypatch):
    folder = run_whose_rule_imports_an_old_module(monkeypatch)
    for path in folder.glob("gathered/0*.json"):  # as version 0.1.0 cached them
        evaluation = json.loads(path.read_text())
        if evaluation["theory"]:
            del evaluation["theory"]["overall"]["largest_step"]
        path.write_text(json.dumps(evaluation))
    summary = byzmesh.report(folder, quiet=True).summary
    assert (summary["status"], summary["diagnostics"]) == ("finished", None)
    assert "No module named 'agent.errors'" in summary["notes"][-1]


def test_a_run_keeps_its_stored_keys():
    folder = run_inproc(validation=0.1, **SMALL).folder
    released = json.loads((STORED / "format-1-plugin-rewired" / "plan.json").read_text())
    plan = json.loads((folder / "plan.json").read_text())
    assert released.keys() - plan.keys() == {"seats", "reach"}
    assert released["settings"].keys() <= plan["settings"].keys()
    assert released["seats"][0].keys() <= plan["agents"][0].keys()
    before, now = (journal(each, 0)[-1] for each in (STORED / "format-1-plugin-rewired", folder))
    assert before["tally"].keys() <= now["tally"].keys()
    before, now = (json.loads((each / "summary.json").read_text()) for each in (STORED / "format-1", folder))
    assert (before.keys() - now.keys(), before["agents"][0].keys() - now["agents"][0].keys()) == (set(), set())


def test_an_agents_configuration_is_stored_under_the_names_of_its_fields(tmp_path):
    with mesh(byz_ids=[2], attack="ipm") as configs:
        for config, _ in configs:
            write_record(path := tmp_path / f"{config.id}.json", config)
            assert AgentConfig.read(path) == config
    honest, attacker = (json.loads((tmp_path / f"{n}.json").read_text()) for n in (0, 2))
    assert (honest["attacker"], attacker["attacker"]["hears_before"]) == (None, True)
    assert [peer["hears_before"] for peer in honest["peers"]] == [False, True]
    assert "byz" not in json.dumps(honest["training"])


def test_an_agents_configuration_from_the_release_is_read():
    stored = json.loads((path := STORED / "bundle-format-1.json").read_text())
    config = AgentConfig.read(path)
    assert (stored["format"], config.algorithm.name, config.profile) == (1, "dsgd", Profile())
    assert (config.attacker.attack.name, config.attacker.start, config.attacker.hears_before) == ("ipm", 3, True)
    assert (config.network.max_drift, config.network.slowdown) == (stored["network"]["reach"], 1)
    assert ([victim.id for victim in config.phases[0].victims], config.phases[0].tapped) == ([1, 4], [2, 3])
    assert (config.rule.name, config.rule.options, config.training.step.lr) == ("scc", {"tau": 0.5}, 0.2)


def test_an_agents_configuration_of_format_5_is_read():
    config = AgentConfig.read(STORED / "bundle-format-5.json")
    step, hardware = config.training.step, config.training.hardware
    assert (step.lr, step.momentum, step.batch_size, hardware.threads) == (1.0, 0.5, "full", 2)
    assert config.network.sampling == PeerSampling(agents=5, peers=2, rounds=10)
    assert config.phases[0].places == {1: (2, 4), 2: (2, 3)}
    assert (config.attacker.attack.name, config.rule.options) == ("dissensus", {})


@pytest.mark.parametrize("name", ["ios", "cc", "geomed", "tm"])
def test_a_plug_in_that_calls_built_ins_gives_their_bits(name):
    rule = f"""
    import byzmesh
    def mine(own, inbox, ctx):
        return byzmesh.aggregate("nnm+{name}", own, inbox, ctx.b, ctx.weights, state=ctx.state)
    """
    attack = "alie:scale=search"
    assert sha(rule=plugin(rule), attack=attack, **SMALL) == sha(
        rule=f"nnm+{name}", attack="alie:scale=search", **SMALL
    )
