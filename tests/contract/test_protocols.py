"""Several exchanges in a round, messages for single neighbours, and gradients at any point."""

import numpy as np
import pytest
from components import PULL, STORM
from harness import EXAMPLES, SMALL, blobs, planned, plugin, replayed, run_inproc
from memory import drafted, played
from worked import SITES, PlainSites

import byzmesh
from byzmesh import BadInput
from byzmesh.algorithms.messages import Exchange
from byzmesh.core import PluginFailed

SIX = {"agents": 6, "topology": "complete", "rounds": 6, "checkpoint_every": 3}
BYTES = 54 * 4
NOISY = """
def mine(agent):
    agent.step()
    some = [m for m in agent.neighbours if (m + agent.id + agent.round) % 3]
    sent = {m: {"model": agent.model + (m + agent.round) % 2 / 100} for m in some}
    inbox = yield agent.to(sent, own={"model": agent.model})
    agent.model = inbox.aggregate("model")
    inbox = yield {"model": agent.model, "norm": agent.model.norm()}
    agent.model = inbox.aggregate("model") * (1 + inbox.aggregate("norm") / 1000)
"""
"""A receiver gets the own value, another value or none, by turns. Its second exchange has other fields."""


def models(**settings):
    return np.array(list(played(drafted(**settings)).models.values()))


def body(*lines):
    return plugin("def mine(agent):\n" + "".join(f"    {line}\n" for line in lines))


def counts(records, name):
    return {n: each[0] for n, each in records.counted(name).items()}


def test_the_storm_of_a_user_is_the_built_in_one():
    np.testing.assert_allclose(models(algorithm=STORM, **SIX), models(algorithm="storm", **SIX), atol=1e-6)
    assert abs(models(algorithm="storm", **SIX) - models(**SIX)).max() > 1e-3


@pytest.mark.parametrize(
    ("algorithm", "more"), [("storm", {"batch_size": "full"}), ("storm:a=1", {}), ("sam:rho=0", {})]
)
def test_special_cases_are_dsgd(algorithm, more):
    np.testing.assert_allclose(models(algorithm=algorithm, **SIX | more), models(**SIX | more), atol=1e-5)


def test_a_batch_is_the_same_each_time_with_its_dropout_and_at_leaves_the_model_alone(pictures):
    checks = body(
        "batch, x = agent.batch(), agent.model.clone()",
        "one, two = (agent.gradient(at=x + 0.01, batch=batch) for _ in 'ab')",
        "losses = [agent.loss(at=x + 0.01, batch=each) for each in (batch, batch, agent.batch())]",
        "agent.log('same', one.equal(two) and losses[0] == losses[1] and agent.model.equal(x))",
        "agent.log('other', losses[2] != losses[0] and not agent.gradient(at=x + 0.01).equal(one))",
        "agent.log('here', agent.gradient(at=x, batch=batch).equal(agent.gradient(batch=batch)))",
        "agent.log('moved', not agent.model.equal(x))",
        "yield {'model': agent.model}",
    )
    for job, has_statistics in ((pictures, True), ({"model": "mlp:hidden=8,dropout=0.5"}, False), ({}, False)):
        last = played(drafted(algorithm=checks, **job | {"agents": 2, "p": 1, "rounds": 2})).lines[0]
        assert last["logged"] == {"same": 1, "other": 1, "here": 1, "moved": has_statistics}


@pytest.mark.parametrize("model", ["softmax", "mlp:hidden=5"])
def test_the_gradient_is_that_of_the_loss_and_l2_also_on_the_whole_shard(model):
    checks = body(
        "whole, x = agent.batch('full'), agent.model + 0.1",
        "g = agent.gradient(at=x, batch=whole)",
        "up, down = (agent.loss(at=x + h * g, batch=whole) for h in (0.01, -0.01))",
        "agent.log('slope', (up - down) / 0.02 / float((g - agent.l2 * x) @ g))",
        "agent.log('whole', g.equal(agent.gradient(at=x, batch=agent.batch('full'))))",
        "agent.log('layers', [(each.start, each.stop) for each in agent.layers.values()][-1][1] == len(x))",
        "agent.log('bias', [len(x[each]) for name, each in agent.layers.items() if 'bias' in name][-1:] == [6])",
        "yield {'model': agent.model}",
    )
    last = played(drafted(algorithm=checks, model=model, agents=2, p=1, rounds=1, l2=0.1)).lines[0]
    assert last["logged"] == {"slope": pytest.approx(1, abs=0.01), "whole": 1, "layers": 1, "bias": 1}


@pytest.mark.parametrize(
    ("argument", "rule", "is_said"),
    [
        ("weights=inbox.weights", "tm", True),
        ("weights=inbox.weights", "ios", False),
        ("among=inbox.senders", "tm", False),
        ("weights=inbox.weights, among=inbox.senders", "tm", True),
    ],
)
def test_a_rule_that_would_ignore_an_algorithms_weights_is_warned_of(argument, rule, is_said):
    source = f"""
    def mine(agent):
        agent.step()
        inbox = yield {{"model": agent.model}}
        agent.model = inbox.aggregate("model", {argument})
    """
    warnings = planned(algorithm=plugin(source), rule=rule).warnings
    assert any("only a 0 has an effect" in each for each in warnings) == is_said


def test_the_trial_finds_the_exchange_of_wishes():
    assert drafted(algorithm=PULL, **SIX).plan.profile.exchanges == [
        Exchange(["wish"], addressed=True, wishes=["wish"]),
        Exchange(["model"], addressed=True, answers=0, holds_model=True),
    ]
    assert drafted(algorithm=plugin(NOISY), **SIX).plan.profile.exchanges == [Exchange(["model"], True), Exchange()]


def test_only_messages_count_as_bytes_and_an_empty_frame_is_no_miss():
    gossip, pull = played(drafted(algorithm="dsgd:gossip=3", **SIX)), played(drafted(algorithm=PULL, **SIX))
    assert counts(gossip, "bytes_sent") == dict.fromkeys(range(6), 6 * 3 * 5 * BYTES)
    assert counts(pull, "bytes_received") != counts(pull, "bytes_sent")
    for name in ("bytes_sent", "bytes_received"):
        assert sum(counts(pull, name).values()) == 6 * 6 * 3 * (4 + BYTES)
    assert counts(pull, "missed") == counts(pull, "rejected") == {n: {} for n in range(6)}
    assert {sum(each.values()) for each in counts(pull, "chosen").values()} == {6 * 3}


@pytest.mark.parametrize("knowledge", ["omniscient", "local"])
def test_pens_under_attack_against_a_plain_model(knowledge):
    """The attacker flips the mean of what the victim's chosen honest peers send, or else of all that it heard."""
    honest, sites = range(6), PlainSites()
    x, chosen = np.zeros((6, 8)), {}
    for k in range(12):
        x = np.array([x[n] - 0.1 * sites.gradient(n, x[n]) for n in honest])
        new = []
        for n in honest:
            asked = [m for m in range(7) if m != n] if k % 4 == 0 else chosen[n]
            known = [m for m in asked if m != 6 and knowledge == "omniscient"] or [m for m in honest if m != n]
            rows = {m: -0.1 * x[known].mean(axis=0) if m == 6 else x[m] for m in asked}
            chosen[n] = sorted(rows, key=lambda m: sites.loss(n, rows[m]))[:3]
            new.append(np.mean([x[n], *(rows[m] for m in chosen[n])], axis=0))
        x = np.array(new)
    job = {"topology": "complete", "byz_ids": [6], "rule": "mean", "attack": "sign-flip:scale=0.1"}
    records = played(drafted(algorithm="pens:every=4", knowledge=knowledge, **SITES | job))
    np.testing.assert_allclose(list(records.models.values()), x, atol=1e-5)
    assert any("6" in each for each in counts(records, "chosen").values())


def test_an_attacker_asks_everyone_and_answers_just_those_who_ask():
    watch = body(
        "agent.step()",
        "chosen = agent.rng.choice(agent.neighbours, 3, replace=False).tolist()",
        "asked = yield agent.to({m: {'wish': torch.ones(1)} for m in chosen})",
        "agent.log('asked', asked.valid[-1] and asked['wish'][-1] == 1)",
        "inbox = yield agent.to({m: {'model': agent.model} for m in asked.heard})",
        "agent.log('answered', set(inbox.heard) == set(chosen))",
        "agent.model = inbox.aggregate('model', among=inbox.heard)",
    )
    job = SIX | {"byz_ids": [5], "rule": "median", "attack": "gaussian"}
    records = played(drafted(algorithm=watch, **job))
    assert [records.lines[n]["logged"] for n in range(5)] == [{"asked": 1, "answered": 1}] * 5
    assert records.bits() == played(drafted(algorithm=PULL, **job)).bits()


@pytest.mark.parametrize("use", ["pushed.aggregate('layer', among=pushed.heard)", "pushed['layer'].mean(0)"])
def test_a_layer_that_is_acknowledged_is_no_wish_and_is_forged(use):
    push = [
        "agent.step()",
        "pushed = yield agent.to({m: {'layer': agent.model[:9]} for m in agent.neighbours[:2]})",
        f"agent.model[:9] = {use}",
    ]
    acknowledged = body(*push, "yield agent.to({m: {'thanks': torch.ones(1)} for m in pushed.heard})")
    job = SIX | {"byz_ids": [5], "attack": "sign-flip:scale=9"} | ({"rule": "mean"} if "aggregate" in use else {})
    np.testing.assert_array_equal(models(algorithm=acknowledged, **job), models(algorithm=body(*push), **job))


def test_an_attacker_trains_also_in_a_round_in_which_nobody_asks_it():
    source = """
    from byzmesh import Traits

    @Traits(trains=True)
    def flip(ctx):
        ctx.state[ctx.round] = True
        ctx.log("rounds", len(ctx.state) / (ctx.round + 1))
        return ctx.train(lambda y, classes: classes - 1 - y) + 100 * torch.randn(54)
    """
    job = SIX | {"byz_ids": [5], "attack": plugin(source, "flip"), "rule": "mean"}
    records = played(drafted(algorithm="pens:peers=1,every=5", **job))
    assert not any("5" in each for each in counts(records, "chosen").values())
    assert records.lines[5]["logged"] == {"rounds": 1}


def test_the_loss_of_an_attacker_is_not_on_the_labels_that_it_flipped():
    source = """
    from byzmesh import Traits

    @Traits(trains=True)
    def flip(ctx):
        x = torch.linspace(-1, 1, 54)
        loss = ctx.state.setdefault(ctx.round, float(ctx.loss(x)))
        message = ctx.train(lambda y, classes: classes - 1 - y)
        ctx.log("same", float(ctx.loss(x)) == loss)
        return message
    """
    assert played(drafted(attack=plugin(source, "flip"), byz_ids=[5], **SIX)).lines[5]["logged"] == {"same": 1}


THRICE = "agent.step()", "for _ in range(3): agent.model = (yield {'model': agent.model}).aggregate('model')"


@pytest.mark.parametrize("algorithm", ["dsgd:gossip=3", THRICE], ids=["built in", "plug-in"])
def test_an_attack_reverses_the_honest_step_in_every_exchange_and_never_its_own_work(algorithm):
    job = SIX | {"rounds": 1, "byz_ids": [5], "attack": "ipm:eps=10", "rule": "mean", "init": 0}
    stepped = models(**job | {"rule": "none"})
    x, others = stepped, (stepped.sum(axis=0) - stepped) / 4
    for _ in range(3):
        x = (x.sum(axis=0) + (x - stepped - 10 * others)) / 6
    found = models(algorithm=body(*algorithm) if algorithm is THRICE else algorithm, **job)
    np.testing.assert_allclose(found, x, atol=1e-5)


def test_an_attack_is_shown_what_is_addressed_to_its_victim():
    algorithm = body(
        "sent = {m: {'model': agent.model * 0 + 10 * agent.id + m} for m in agent.neighbours if m != agent.id + 1}",
        "(yield agent.to(sent, own={'model': agent.model * 0 - agent.id})).aggregate('model')",
    )
    attack = plugin(
        """
        def look(ctx):
            v = ctx.victim.id
            senders = [m for m in range(5) if m not in (v, v - 1)]
            is_right = ctx.heard == senders and ctx.honest[:, 0].tolist() == [10 * m + v for m in senders]
            ctx.log("right", is_right and ctx.model[0] == -v)
            return ctx.model
        """,
        "look",
    )
    records = played(drafted(algorithm=algorithm, attack=attack, byz_ids=[5], **SIX))
    assert records.lines[5]["logged"] == {"right": 1}


def test_each_exchange_has_its_own_draws():
    algorithm = body(
        "first = (yield {'model': agent.model})['model'][-1]",
        "second = (yield {'model': agent.model})['model'][-1]",
        "agent.log('same', first.equal(second))",
    )
    records = played(drafted(algorithm=algorithm, attack="gaussian", byz_ids=[5], **SIX))
    assert records.lines[0]["logged"] == {"same": 0}


@pytest.mark.parametrize("algorithm", ["dsgd:gossip=2", "pens:every=3", "fedavg", PULL, NOISY])
def test_outside_its_attack_an_attacker_is_an_honest_agent(algorithm):
    job = SIX | {"algorithm": plugin(algorithm) if algorithm is NOISY else algorithm, "rule": "mean"}
    as_honest = plugin(
        "from byzmesh import Traits\n@Traits(trains=True)\ndef good(ctx):\n    return ctx.train()", "good"
    )
    honest = models(**job)[:5]
    np.testing.assert_allclose(models(byz_ids=[5], attack="gaussian:start=9", **job), honest, atol=1e-5)
    if algorithm is not NOISY:  # to which an attack sends one value in place of several
        np.testing.assert_allclose(models(byz_ids=[5], attack=as_honest, **job), honest, atol=1e-5)


def test_among_is_the_rule_on_those_rows_alone():
    checks = body(
        "agent.step()",
        "inbox = yield {'model': agent.model}",
        "ids, rows = inbox.senders[3::-1], inbox['model'][:4]",
        "import byzmesh",
        "plain = byzmesh.aggregate('scc', agent.model, rows, b=2)",
        "weighed = byzmesh.aggregate('scc', agent.model, rows[1:], 1, [0.3, 0.2, 0.1]) if len(ids) > 3 else plain",
        "agent.log('equal', (inbox.aggregate('model', among=ids) - plain).abs().max())",
        "agent.log('given', (inbox.aggregate('model', [0.1, 0.2, 0.3, 0], among=ids) - weighed).abs().max())",
        "agent.log('nobody', (inbox.aggregate('model', among=[]) - agent.model).abs().max())",
    )
    records = played(drafted(algorithm=checks, rule="scc", tolerance=3, **SIX))
    assert records.lines[0]["logged"] == pytest.approx({"equal": 0, "given": 0, "nobody": 0}, abs=1e-6)


@pytest.mark.parametrize(
    "settings",
    [
        {"algorithm": "dsgd:gossip=2", "compress": "top-k:share=0.3", "link": "loss=0.2", "attack": "ipm"},
        {"algorithm": "dsgd:gossip=2", "peers": 3, "churn": "1:leave=1,join=4", "attack": "label-flip"},
        {"algorithm": NOISY, "compress": "sign", "link": "loss=0.2", "attack": "alie:scale=search", "rule": "cc"},
        {"algorithm": NOISY, "attack": "ipm", "knowledge": "local", "compress": "bf16"},
        {"algorithm": "pens:every=2", "attack": "min-max:stop=3", "churn": "1:leave=1,join=4", "local": "bias"},
        {"algorithm": "pens:every=4", "attack": "label-flip", "rewire": 2, "topology": "er", "compress": "qsgd"},
        {"algorithm": "fedavg", "attack": "alie", "knowledge": "local", "link": "loss=0.2", "peers": 4},
        {"algorithm": "fedavg:by=samples", "attack": "backdoor", "churn": "1:leave=1,join=4", "peers": 4},
    ],
    ids=lambda settings: " ".join(str(value)[:12].strip() for value in settings.values()),
)
def test_rows_links_a_resume_and_a_replay_give_the_same_bits(settings):
    job = SIX | {"byz_ids": [5]} | settings
    job["algorithm"] = plugin(NOISY) if job["algorithm"] is NOISY else job["algorithm"]
    draft = drafted(**job)
    whole = played(draft)
    again = played(draft, 3, whole.checkpoints[3])
    assert (again.bits(), again.counted("bytes_sent", "lost")) == (whole.bits(), whole.counted("bytes_sent", "lost"))
    rows, links = run_inproc(**job), run_inproc(compute="time=1ms", **job)
    assert links.summary["clock"] == "simulated"
    for key in ("status", "model_sha256", "bytes_sent", "trust"):
        assert links.summary[key] == rows.summary[key]
    assert replayed(rows.folder).status == "finished"


def test_compressed_messages_for_single_neighbours_arrive_as_they_were_meant():
    job = SIX | {"algorithm": plugin(NOISY)}
    whole, rounded = played(drafted(**job)), played(drafted(compress="top-k:share=1,gamma=1", **job))
    np.testing.assert_allclose(list(rounded.models.values()), list(whole.models.values()), atol=1e-5)
    assert counts(rounded, "missed") == {n: {} for n in range(6)}


@pytest.mark.parametrize(("given", "byz", "peers"), [("pens", 1, 3), ("pens", 2, 4), ("pens:peers=3", 2, 3)])
def test_by_default_pens_chooses_enough_peers_for_its_rule(given, byz, peers):
    assert drafted(algorithm=given, byz=byz, **SIX).plan.algorithm.options.get("peers", 3) == peers


def test_pens_finds_its_own_group():
    job = {"dataset": f"{EXAMPLES}/two_groups.py:two_groups:sites=8", "topology": "complete", "rounds": 40, "lr": None}
    plain, choosing = run_inproc(**job), run_inproc(algorithm="pens:peers=2", **job)
    assert choosing.summary["personal_test_accuracy"] > plain.summary["personal_test_accuracy"] + 0.2
    for agent in choosing.summary["agents"]:
        assert {int(m) // 4 for m in agent["chosen"]} == {agent["id"] // 4}


WISH = "asked = yield agent.to({agent.neighbours[0]: {'wish': torch.ones(1)}})"
MODEL = "{'model': agent.model}"


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ([f"for _ in range(1 + agent.round % 2): yield {MODEL}"], "equally often"),
        ([f"for _ in range(2 - agent.round % 2): yield {MODEL}"], "equally often"),
        ([f"yield {{agent.neighbours[0]: {MODEL}}}"], r"yield `agent\.to"),
        ([f"yield agent.to({MODEL})"], "a message for each id"),
        ([f"yield agent.to({{agent.id: {MODEL}}})"], "ids of agent.neighbours"),
        (["yield agent.to({})"], "sent nothing at yield number 1"),
        (["yield {'v': agent.model}", "yield {'v': agent.model[:3]}"], "v in two shapes"),
        ([f"first = yield {MODEL}", f"yield {MODEL}", "first['model']"], "after the next yield"),
        ([f"(yield {MODEL}).aggregate('model', among=[agent.id])"], "ids of inbox.senders"),
        ([f"(yield {MODEL}).aggregate('model', among=[agent.neighbours[0]] * 2)"], "twice"),
        ([f"(yield {MODEL}).aggregate('model', [0.1, 0.2], among=[agent.neighbours[0]])"], "each of its 1 ids"),
        (["agent.batch(64)", f"yield {MODEL}"], "--batch-size"),
        (["agent.gradient(batch=3)", f"yield {MODEL}"], r"what agent\.batch\(\) returned"),
        (["agent.loss(at=agent.model[1:])", f"yield {MODEL}"], "at= takes a flat model"),
        (["(yield agent.to({m: {'model': agent.model + m} for m in agent.neighbours})).aggregate('model')"], "own="),
        ([WISH, "(yield agent.to({m: {'model': agent.model / 2} for m in asked.heard})).aggregate('model')"], "own="),
    ],
)
def test_a_protocol_that_cannot_work_starts_nothing(lines, message):
    with pytest.raises(BadInput, match=rf"(?s){message}"):
        drafted(algorithm=body(*lines), **SMALL)


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ([f"for _ in range(1 + (agent.round == 30)): yield {MODEL}"], "equally often"),
        ([f"yield agent.to({{}}) if agent.round == 30 else {MODEL}"], "from the first round on"),
        (
            [WISH, f"yield agent.to(dict.fromkeys(agent.neighbours if agent.round == 30 else asked.heard, {MODEL}))"],
            "not ask",
        ),
    ],
)
def test_what_the_trial_did_not_see_fails_the_run(lines, message):
    algorithm = body("agent.step()", f"(yield {MODEL}).aggregate('model')", *lines)
    draft = drafted(algorithm=algorithm, agents=3, p=1, rounds=31)
    with pytest.raises(PluginFailed, match=message):
        played(draft)


@pytest.mark.parametrize("algorithm", ["dsgd:gossip=2", "pens", "fedavg", PULL])
def test_what_needs_lock_step_says_so(algorithm):
    with pytest.raises(BadInput, match="needs lock-step"):
        byzmesh.run(blobs(algorithm=algorithm, sync="async", **SIX))


@pytest.mark.parametrize("settings", [{"topology": "directed-er", "p": 0.9}, {"peers": 4}], ids=str)
@pytest.mark.parametrize("algorithm", ["pens", PULL])
def test_wishes_need_links_that_work_both_ways(algorithm, settings):
    with pytest.raises(BadInput, match="both ways"):
        drafted(algorithm=algorithm, **SIX | settings)
