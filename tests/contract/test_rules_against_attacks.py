"""Every rule meets every value attack, and goes on from a checkpoint to the same bits."""

import pytest
from components import EVERY_ATTACK, EVERY_RULE
from harness import first_rounds, run_inproc

import byzmesh

# The attacker has two victims, and they have the three neighbours that b = 1 asks for. It taps the third agent.
EDGES = "0 1\n0 2\n1 2\n0 3\n1 3\n"


@pytest.mark.parametrize("rule", EVERY_RULE)
@pytest.mark.parametrize("attack", EVERY_ATTACK)
def test_a_pair_finishes_and_resumes_to_the_same_bits(tmp_path, rule, attack):
    (tmp_path / "g.edges").write_text(EDGES)
    attack = attack.replace("start=5", "start=3").replace("target=7", "target=2")
    whole = run_inproc(topology="g.edges", byz_ids=[3], rule=rule, attack=attack, rounds=4, checkpoint_every=2)
    for path in [*whole.folder.glob("agents/*/*/0000004.*"), whole.folder / "gathered/0000004.json"]:
        path.unlink()
    again = byzmesh.resume(whole.folder, quiet=True, no_report=True)
    assert (whole.status, again.status, first_rounds(whole.folder)) == ("finished", "finished", [0, 2])
    assert [again.summary[key] for key in ("model_sha256", "trust")] == [
        whole.summary[key] for key in ("model_sha256", "trust")
    ]
