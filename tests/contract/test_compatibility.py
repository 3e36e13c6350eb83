"""The API keeps its names, and the files of earlier versions are read."""

import json
import pkgutil

import pytest
from harness import SMALL, STORED, journal, plugin, run_inproc, sha
from mesh import mesh

import byzmesh
from agent.runtime.config import AgentConfig
from byzmesh.algorithms.messages import Profile
from byzmesh.core.files import write_record
from byzmesh.core.peer_sampling import PeerSampling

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


@pytest.mark.parametrize("name", ["ios", "cc", "balance", "geomed", "tm"])
def test_a_plug_in_that_calls_built_ins_gives_their_bits(name):
    rule = f"""
    from byzmesh.rules.{name} import {name}
    from byzmesh.rules.steps.nnm import nnm
    def mine(own, inbox, ctx):
        return {name}(nnm(own, inbox, ctx)[0], inbox, ctx)
    """
    attack = plugin(
        "from attacks.alie import alie\ndef mine_too(ctx):\n    return alie(ctx, scale='search')", "mine_too"
    )
    assert sha(rule=plugin(rule), attack=attack, **SMALL) == sha(
        rule=f"nnm+{name}", attack="alie:scale=search", **SMALL
    )
