"""Seeded combinations, in which every two of algorithm, rule, compressor and value attack meet."""

import itertools
import random
from pathlib import Path

import pytest
from components import EVERY_ALGORITHM, EVERY_ATTACK, EVERY_COMPRESSOR, EVERY_RULE
from harness import cut_back_and_resumed, first_rounds, run_inproc

from byzmesh import BadInput

KINDS = {"algorithm": EVERY_ALGORITHM, "rule": EVERY_RULE, "compress": EVERY_COMPRESSOR, "attack": EVERY_ATTACK}
# The attacker has two victims, and they have the three neighbours that b = 1 asks for. It taps the third agent.
EDGES = "0 1\n0 2\n1 2\n0 3\n1 3\n"


def has_meaning(case):
    if case["algorithm"] == "rsa":
        return case.get("rule") is None and "=search" not in case.get("attack", "")
    return (case["algorithm"], case.get("rule")) != ("gradient-tracking", "ubar")


def pairs_of(case):
    return set(itertools.combinations([(kind, case[kind]) for kind in KINDS if case.get(kind)], 2))


def combinations(met):
    """Greedily, until the pairs that were not `met` are. Refused cases count only for the pair without a meaning."""
    rng, cases = random.Random(0), []
    for kinds in itertools.combinations(KINDS, 2):
        for names in itertools.product(*(KINDS[kind] for kind in kinds)):
            if pairs_of(pair := dict(zip(kinds, names, strict=True))) <= met:
                continue
            drawn = ({kind: rng.choice(KINDS[kind]) for kind in KINDS} | pair for _ in range(40))
            rivals = (
                case | {"rule": None} if case["algorithm"] == "rsa" and "rule" not in pair else case for case in drawn
            )
            if case := max(filter(has_meaning, rivals), key=lambda case: len(pairs_of(case) - met), default=None):
                cases.append(case)
                met = met | pairs_of(case)
    return cases


PLAIN = [
    dict(zip(KINDS, ("dsgd", rule, "none", attack), strict=True)) for rule in EVERY_RULE for attack in EVERY_ATTACK
]
RUN = combinations(set().union(*map(pairs_of, PLAIN)))
REFUSED = [{"algorithm": a, "rule": r} for a in EVERY_ALGORITHM for r in EVERY_RULE]
REFUSED += [{"algorithm": "rsa", "attack": attack} for attack in EVERY_ATTACK]
REFUSED = [case for case in REFUSED if not has_meaning(case)]


def test_they_cover_all_pairs():
    wanted = {((a, x), (b, y)) for a, b in itertools.combinations(KINDS, 2) for x in KINDS[a] for y in KINDS[b]}
    assert set().union(*map(pairs_of, PLAIN + RUN + REFUSED)) == wanted


def status_of(case):
    """A plain mean follows a value of any size."""
    is_unbounded = case["attack"] == "huge" or "scale=search" in case["attack"]
    return "diverged" if case["rule"] == "mean" and is_unbounded else "finished"


@pytest.mark.parametrize("case", PLAIN, ids=lambda case: f"{case['rule']} {case['attack']}")
def test_a_rule_and_an_attack_finish_and_resume_to_the_same_bits(case):
    Path("g.edges").write_text(EDGES)
    case = case | {"attack": case["attack"].replace("start=5", "start=3").replace("target=7", "target=2")}
    whole = run_inproc(topology="g.edges", byz_ids=[3], rounds=4, checkpoint_every=2, **case)
    again = cut_back_and_resumed(whole)
    assert (whole.status, again.status, first_rounds(whole.folder)) == (status_of(case), status_of(case), [0, 2])
    assert all(again.summary[key] == whole.summary[key] for key in ("model_sha256", "trust"))


@pytest.mark.parametrize("case", RUN, ids=lambda case: " ".join(Path(name or "-").name for name in case.values()))
def test_a_combination_runs(case):
    Path("g.edges").write_text(EDGES)
    case = case | {"attack": case["attack"].replace("start=5", "start=1").replace("target=7", "target=2")}
    summary = run_inproc(topology="g.edges", byz_ids=[3], rounds=3, checkpoint_every=0, **case).summary
    notes = [note for note in summary["notes"] if "blown up" not in note]
    assert (summary["status"], summary["round"], notes) == (status_of(case), 3, [])


@pytest.mark.parametrize("case", REFUSED, ids=str)
def test_a_pair_without_meaning_is_refused_beforehand(case):
    with pytest.raises(BadInput, match=r"--rule|victim's rule"):
        run_inproc(byz=1, **case)
    assert not Path("runs").exists()
