"""Programs, plug-ins and files that were written for version 0.1.0 keep working."""

import dataclasses
import importlib
import json
import pickle
import pkgutil

import pytest
import torch
from harness import ROOT, SMALL, STORED, extended, journal, plugin, run_inproc, sha
from mesh import mesh

import byzmesh
import launcher
from agent.runtime.config import AgentConfig
from byzmesh.algorithms.messages import Profile
from byzmesh.core.files import read_record, write_record

RELEASED_API = [
    *("AttackContext", "BadInput", "Degree", "Experiment", "Results", "RuleContext", "RunFailed", "Study", "Traits"),
    *("compare", "cooperation", "paper", "report", "resume", "run", "stability", "sweep", "topology"),
]
RELEASED_PLUGINS = ROOT / "benchmarks" / "plugins" / "released.py"


@pytest.mark.parametrize("name", sorted({*RELEASED_API, "aggregate", *byzmesh.__all__}))
def test_both_packages_offer_the_whole_api(name):
    assert name in set(launcher.__all__) & set(byzmesh.__all__) & set(dir(byzmesh))
    assert getattr(launcher, name) is getattr(byzmesh, name)
    assert (callable(getattr(byzmesh, name)), getattr(byzmesh, name).__name__) == (True, name)


def test_generated_projects_still_find_the_command():
    assert callable(pkgutil.resolve_name("launcher.cli:main"))


@pytest.mark.parametrize(
    ("module", "name", "now"),
    [
        ("agent.errors", "BadInput", "BadInput"),
        ("agent.rules.context", "RuleContext", "RuleContext"),
        ("agent.rules.context", "Degree", "Degree"),
        ("agent.rules.context", "virtual_weights", "virtual_weights"),
        ("agent.learning.dealing", "Deck", "PartitionContext"),
        ("agent.learning.schedules", "Pace", "ScheduleContext"),
        ("attacks.context", "AttackContext", "AttackContext"),
        ("attacks.context", "Traits", "Traits"),
        ("launcher.experiment", "Experiment", "Experiment"),
    ],
)
def test_imports_and_pickles_may_name_the_old_modules(module, name, now):
    assert getattr(importlib.import_module(module), name) is getattr(byzmesh, now)
    assert pickle.loads(f"c{module}\n{name}\n.".encode()) is getattr(byzmesh, now)


def test_a_pickled_object_of_a_moved_class_comes_back():
    degree = b"ccopy_reg\n_reconstructor\n(cagent.rules.context\nDegree\nc__builtin__\nobject\nNtR"
    assert pickle.loads(degree + b"(dVtimes\nI2\nsVplus\nI1\nsVbelow\nVfails\nsb.") == byzmesh.Degree(2, 1, "fails")


def test_a_module_that_never_existed_is_still_missing():
    with pytest.raises(ModuleNotFoundError):
        importlib.import_module("agent.rules.nowhere")


def test_plug_ins_of_the_release_run_and_resume():
    names = {"rule": "smoothed", "attack": "probing", "partition": "striped", "schedule": "halving"}
    job = SMALL | {kind: f"{RELEASED_PLUGINS}:{name}" for kind, name in names.items()}
    resumed = extended(run_inproc(**job | {"rounds": 4}), 10)
    assert (resumed.status, resumed.summary["model_sha256"]) == ("finished", sha(**job))
    assert resumed.summary["train_loss"] < resumed.metrics[0]["train_loss"]


def test_a_rules_context_keeps_its_scratch_space():
    def rule(own, inbox, ctx):
        out, space = ctx.arrays
        assert (ctx.out.shape, ctx.stand_in.shape, ctx.judged, ctx.size) == (own.shape, own.shape, 54, 54)
        assert (space.shape, ctx.chunks, ctx.judged_chunks) == ((len(inbox) + 2, 54), [slice(0, 54)], [slice(0, 54)])
        ctx.stand_in.fill_(9)
        out[:] = own.numpy()
        return ctx.out

    assert sha(rule=rule, **SMALL) == sha(rule="none", **SMALL)


@pytest.mark.parametrize("by_name", [False, True])
def test_a_rules_context_can_be_built_as_before(by_name):
    given = {"weights": [0.25] * 3, "b": 1, "rounds": 9, "out": torch.empty(2), "judged": 1, "loss": None}
    given |= {"make_rng": None, "round": 4, "valid": [True] * 3, "state": {"x": 1}}
    ctx = byzmesh.RuleContext(**given) if by_name else byzmesh.RuleContext(*given.values())
    assert (ctx.judged, ctx.size, ctx.round, ctx.own_weight, ctx.state) == (1, 2, 4, 0.25, {"x": 1})
    ios = importlib.import_module("agent.rules.ios").ios
    model, kept = ios(torch.zeros(2), torch.tensor([[0.3, 3], [0.6, 3], [9, 3]]), ctx)
    assert (float(model[0]), kept[2]) == (pytest.approx(0.3), 0)


@pytest.mark.parametrize(
    ("kind", "arguments", "body", "twin"),
    [
        ("schedule", "k, pace", "pace.lr / (1 + 0.01 * k)", "inverse:decay=0.01"),
        ("schedule", "pace, k", "pace.lr / (1 + 0.01 * k)", "inverse:decay=0.01"),
        ("schedule", "pace", "pace.lr", "constant"),
        ("schedule", "ctx, k", "ctx.lr / (1 + 0.01 * k)", "inverse:decay=0.01"),
        ("partition", "deck", "iid(deck)", "iid"),
        ("partition", "deck, spare=3", "iid(deck)", "iid"),
        ("partition", "spare=3, deck=None", "iid(deck)", "iid"),
    ],
)
def test_deck_and_pace_name_the_context_in_any_position(kind, arguments, body, twin):
    source = f"from agent.learning.partitions.iid import iid\ndef mine({arguments}):\n    return {body}\n"
    assert sha(**SMALL, **{kind: plugin(source)}) == sha(**SMALL, **{kind: twin})


def test_a_run_keeps_its_stored_keys():
    folder = run_inproc(validation=0.1, **SMALL).folder
    released = json.loads((STORED / "format-1-plugin-rewired" / "plan.json").read_text())
    plan = json.loads((folder / "plan.json").read_text())
    assert {"seats", "reach"} <= released.keys() <= plan.keys()
    assert released["settings"].keys() <= plan["settings"].keys()
    assert released["seats"][0].keys() <= plan["seats"][0].keys()
    before, now = (journal(each, 0)[-1] for each in (STORED / "format-1-plugin-rewired", folder))
    assert before["tally"].keys() <= now["tally"].keys()
    before, now = (json.loads((each / "summary.json").read_text()) for each in (STORED / "format-1", folder))
    assert (before.keys() - now.keys(), before["agents"][0].keys() - now["agents"][0].keys()) == (set(), set())


def test_an_agents_configuration_keeps_its_stored_keys(tmp_path):
    with mesh(byz_ids=[2], attack="ipm") as configs:
        for config, _ in configs:
            write_record(path := tmp_path / f"{config.id}.json", config)
            assert read_record(path, AgentConfig) == config
    honest, attacker = (json.loads((tmp_path / f"{n}.json").read_text()) for n in (0, 2))
    assert (honest["brief"], attacker["brief"]["paired"]) == (None, True)
    assert [peer["paired"] for peer in honest["peers"]] == [False, True]
    assert (honest["network"]["slack"], honest["network"]["reach"] > 0, len(honest["phases"])) == (1, True, 1)


def test_an_agents_configuration_from_the_release_is_read():
    stored = json.loads((path := STORED / "bundle-format-1.json").read_text())
    config = read_record(path, AgentConfig)
    assert (stored["format"], config.algorithm.name, config.profile) == (1, "dsgd", Profile())
    assert (config.attacker.attack.name, config.attacker.start, config.attacker.hears_before) == ("ipm", 3, True)
    assert (config.network.max_drift, config.network.slowdown) == (stored["network"]["reach"], 1)
    assert ([victim.id for victim in config.phases[0].victims], config.phases[0].tapped) == ([1, 4], [2, 3])
    assert (config.rule.name, config.rule.options, config.training.lr) == ("scc", {"tau": 0.5}, 0.2)


@pytest.mark.parametrize("name", ["ios", "cc", "balance", "geomed", "tm"])
def test_a_plug_in_that_calls_built_ins_under_their_old_names_gives_their_bits(name):
    rule = f"""
    from agent.rules.{name} import {name}
    from agent.rules.steps.nnm import nnm
    def mine(own, inbox, ctx):
        return {name}(nnm(own, inbox, ctx)[0], inbox, ctx)
    """
    attack = plugin(
        "from attacks.alie import alie\ndef mine_too(ctx):\n    return alie(ctx, scale='search')", "mine_too"
    )
    assert sha(rule=plugin(rule), attack=attack, **SMALL) == sha(
        rule=f"nnm+{name}", attack="alie:scale=search", **SMALL
    )


def test_judged_can_be_replaced_and_set():
    ctx = byzmesh.RuleContext([0.5], 0, 1, torch.zeros(9), 9, None, None)
    ctx.judged = 7
    assert (ctx.parameters, dataclasses.replace(ctx, judged=5).parameters) == (7, 5)
