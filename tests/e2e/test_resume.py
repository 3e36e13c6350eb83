import os
import random
import resource
import signal
from functools import partial
from pathlib import Path

import pytest
import torch
from harness import ENDLESS, alive, extended, first_rounds, flags, launch, replayed, run_blobs, sha, until, untimed

import byzmesh
from byzmesh import BadInput

JOB = {
    "agents": 5,
    "p": 1,
    "byz_ids": "3,4",
    "attack": "gaussian",
    "rounds": 500,
    "eval_every": 50,
    "checkpoint_every": 7,
}


@pytest.mark.parametrize(("trial", "number"), [(0, signal.SIGKILL), (2, signal.SIGINT)])
@pytest.mark.usefixtures("unpainted")
def test_a_run_stopped_at_a_random_moment_resumes_to_the_same_bits(start, trial, number):
    running = start(*flags(link="delay=2ms", **JOB))
    moment = 7 * random.Random(trial).randrange(5, 40)
    running.when(lambda: any(int(p.stem) >= moment for p in running.folder.glob("agents/0/checkpoints/0*")))
    family = running.family()
    os.kill(running.process.pid, number)
    running.wait()
    until(lambda: not any(map(alive, family)))
    assert byzmesh.report(running.folder, quiet=True).status == "interrupted"
    assert launch("resume", running.folder, "--no-report").returncode == 0
    unbroken = run_blobs(transport="inproc", **JOB)
    assert (running.summary["status"], running.summary["model_sha256"]) == (
        "finished",
        unbroken.summary["model_sha256"],
    )
    assert untimed(running.folder) == untimed(unbroken.folder)
    replayed(running.folder)
    assert [a["bytes_sent"] for a in running.summary["agents"] if a["role"] == "honest"] == [
        a["bytes_sent"] for a in unbroken.summary["agents"] if a["role"] == "honest"
    ]
    assert first_rounds(running.folder)[1] >= moment - 14


@pytest.mark.parametrize("transport", ["zmq", "inproc"])
def test_an_attacker_that_keeps_no_state_still_keeps_its_counters(transport):
    job = JOB | {"attack": "sign-flip", "transport": transport}
    resumed, unbroken = extended(run_blobs(**job | {"rounds": 14}), 21), run_blobs(**job | {"rounds": 21})
    for key in ("bytes_sent", "bytes_received"):
        assert [each[key] for each in resumed.summary["agents"]] == [each[key] for each in unbroken.summary["agents"]]


@pytest.mark.parametrize(("attack", "first"), [("sign-flip", 14), ("label-flip", 7)])
def test_only_an_attacker_with_a_state_makes_a_resume_go_back_for_its_checkpoint(attack, first):
    job = JOB | {"attack": attack, "rounds": 14}
    folder = run_blobs(**job).folder
    next(folder.glob("agents/3/checkpoints/0000014.*")).unlink()
    resumed = byzmesh.resume(folder, rounds=21, quiet=True, no_report=True)
    assert (first_rounds(folder), resumed.summary["model_sha256"]) == ([0, first], sha(**job | {"rounds": 21}))
    replayed(folder)


@pytest.mark.usefixtures("unpainted")
def test_a_full_disk_stops_the_run_and_it_resumes(start):
    # Python ignores SIGXFSZ, so a journal that outgrows this gets a failed, partial write.
    small_files = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (20_000, 20_000))
    job = {**JOB, "rounds": 300, "eval_every": 5}
    running = start(*flags(**job), preexec_fn=small_files)
    assert running.wait() == 1
    assert "The disk is full" in running.output
    assert "Traceback" not in running.output
    assert byzmesh.resume(running.folder, quiet=True).summary["model_sha256"] == sha(**job)
    assert first_rounds(running.folder)[1] > 0


@pytest.mark.parametrize(("transport", "one", "other"), [("zmq", 2, 5), ("inproc", "process-0-0", "process-0-0")])
def test_rounds_extends_a_finished_run_past_torn_files(transport, one, other):
    folder = run_blobs(transport=transport, checkpoint_every=10).folder
    for name in (f"agents/{one}/checkpoints/0000040.safetensors", f"agents/{other}/journal.jsonl"):
        os.truncate(folder / name, (folder / name).stat().st_size - 9)
    extended = byzmesh.resume(folder, rounds=80, quiet=True, no_report=True)
    assert first_rounds(folder) == [0, 30]
    assert extended.status == "finished"
    assert untimed(extended.metrics) == untimed(run_blobs(transport="inproc", rounds=80).metrics)
    assert "rounds: 80\n" in (folder / "experiment.yaml").read_text()


@pytest.mark.parametrize(
    ("transport", "writer", "status"), [("zmq", 2, "degraded"), ("inproc", "process-0-0", "interrupted")]
)
@pytest.mark.usefixtures("unpainted")
def test_a_torn_final_snapshot_is_made_again(transport, writer, status):
    whole = run_blobs(transport=transport)
    (whole.folder / "gathered/0000040.json").unlink()
    (whole.folder / f"agents/{writer}/snapshots/0000040.safetensors").write_bytes(b"torn")
    assert byzmesh.report(whole.folder, quiet=True).status == status
    assert byzmesh.resume(whole.folder, quiet=True).metrics == whole.metrics


def test_old_checkpoints_do_not_pile_up_over_many_resumes():
    folder = run_blobs(transport="inproc", agents=3, p=1, rounds=10, checkpoint_every=1).folder
    counts = set()
    for rounds in (20, 30, 40):
        last = byzmesh.resume(folder, rounds=rounds, quiet=True, no_report=True)
        counts.add(len(list(folder.glob("agents/*/checkpoints/*"))))
    assert last.summary["model_sha256"] == sha(agents=3, p=1)
    assert len(counts) == 1


def test_the_state_of_rules_and_attacks_is_checkpointed():
    def remembering(own, inbox, ctx):
        ctx.state["sum"] = ctx.state.get("sum", torch.zeros_like(own)) / 2 + inbox.mean(dim=0)
        return (own + ctx.state["sum"] / 2) / 2 + ctx.rng.normal() / 100

    def counting(ctx):
        ctx.state["calls"] = ctx.state.get("calls", 0) + 1
        return ctx.train() * (1 + ctx.state["calls"] / 1000)

    job = {"transport": "inproc", "rule": remembering, "attack": counting, "byz": 1}
    folder = run_blobs(**job).folder
    assert byzmesh.resume(folder, rounds=60, quiet=True, no_report=True).summary["model_sha256"] == sha(
        rounds=60, **job
    )
    assert first_rounds(folder) == [0, 40]


@pytest.mark.usefixtures("unpainted")
def test_resume_leaves_a_finished_run_alone_and_never_shortens_it():
    done = run_blobs(transport="inproc")
    assert byzmesh.resume(done.folder, quiet=True).summary == done.summary
    with pytest.raises(BadInput, match="at least"):
        byzmesh.resume(done.folder, rounds=10)


def test_a_live_run_cannot_be_resumed_and_keeps_few_checkpoints(start):
    running = start(*flags(agents=2, rounds=ENDLESS, eval_every=500, checkpoint_every=10))
    running.await_round(500)
    with pytest.raises(BadInput, match="still going"):
        byzmesh.resume(running.folder)
    assert len(list(Path(running.folder).glob("agents/0/checkpoints/0*"))) <= 5


@pytest.mark.usefixtures("unpainted")
def test_resuming_from_far_back_takes_an_explicit_rewind(tmp_path):
    done = run_blobs(transport="inproc", checkpoint_every=0, out=".")
    (tmp_path / ".thesis.partial").write_text("mine")
    with pytest.raises(BadInput, match=r"round 40, but .* is 0.*--rewind"):
        byzmesh.resume(".", rounds=60)
    assert byzmesh.report(".", quiet=True).summary == done.summary
    assert byzmesh.resume(".", rounds=60, rewind=True, quiet=True, no_report=True).summary["model_sha256"] == sha(
        rounds=60
    )
    assert (tmp_path / ".thesis.partial").read_text() == "mine"
