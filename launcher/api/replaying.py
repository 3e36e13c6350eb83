"""`launch replay`: redo a run in this process, from the record of which messages its agents used."""

import shutil
from pathlib import Path
from typing import Any

import numpy as np

from byzmesh.core import BadInput, user_path
from byzmesh.core.devices import gpus
from byzmesh.core.plugins import store
from byzmesh.core.plugins.trust import takes_trust
from byzmesh.runlog.records import Journals, Plan, RunFolder, cached
from byzmesh.runlog.records.samples import reload_dataset
from byzmesh.runlog.records.starts import launches_of
from byzmesh.runlog.results.describe import listing
from launcher.api import execution, resuming, staging
from launcher.api.given_again import take_data
from launcher.api.storage import refuse_script, writing_to
from launcher.config.inputs import provenance_of
from launcher.results import ReplayDiffers, Results
from launcher.terminal.display import Display


@takes_trust
def replay(
    folder: str | Path,
    out: str | Path | None = None,
    *,
    data_dir: str | Path | None = None,
    dataset: Any = None,
    trust: bool = False,
    no_report: bool = False,
    quiet: bool = False,
    json: bool = False,
) -> Results:
    """Compute a run's models again, into a new run folder. The original folder is only read.

    Raises `ReplayDiffers`, with the first round and agent that differ, unless every model is the same bit for bit.
    """
    from launcher.engines.inproc import InprocEngine
    from launcher.engines.replay import Replay

    source, display = RunFolder(folder), Display(quiet, json, not no_report)
    plan, target_path = source.read_plan(), None if out is None else user_path(out)
    refuse_script(source, plan, "replay")
    if plan.privacy and plan.privacy.secret:
        raise BadInput("This run's noise was drawn in secret, so nothing can repeat it. `launch report` still works.")
    resuming.refuse_if_running(source, plan)
    staging.check_out(target_path)
    launches = launches_of(source, Journals(source, plan))
    _refuse_without_device(plan)
    alone = plan.with_settings(transport="inproc", workers=None, eval_device="cpu")  # a reader takes what there is
    InprocEngine().check(alone, RunFolder(target_path or "runs").path)
    store.refuse_untrusted(source.plugins)
    take_data(plan, dataset, None if data_dir is None else user_path(data_dir))
    dataset = reload_dataset(plan, None if data_dir is None else user_path(data_dir))
    source.read_shards()  # if they are damaged, say so before anything is written
    with staging.writing_out("create"):
        target = staging.claim(target_path)
    display.say(f"Replaying {source.path} in one process. That run had this set-up:")
    display.setup(plan)
    display.resumable = False
    with staging.exclusively(target), writing_to(target.path, "replay it again"):
        try:
            _copy_records(source, target, plan)
            again = Replay(target, dataset, display)
            del dataset
            again.run(launches)
            if again.differences:
                raise _difference(again.differences, source, target, plan)
            _compare(source, target)
        except BaseException:
            for record_dir, _ in target.record_dirs(plan.present):
                record_dir.journal.unlink(missing_ok=True)  # it would tell of rounds that this folder has not got
            raise
        finally:
            for n in plan.present:
                shutil.rmtree(target.agent_dir(n).checkpoints.path, ignore_errors=True)
        results = execution.conclude(target, display)
    display.replayed(source.path, results.summary["model_sha256"])
    return results


def _refuse_without_device(plan: Plan) -> None:
    try:
        gpus(plan.settings.device)
    except BadInput as error:
        raise BadInput(
            f"This run computed on {plan.settings.device}, which this machine lacks, and no other device gives its "
            "bits. Replay it on a machine like its own."
        ) from error


def _copy_records(source: RunFolder, target: RunFolder, plan: Plan) -> None:
    """The journals tell of the real run's time and traffic, which a replay does not redo."""
    paths = [source.experiment, source.shards, source.start, *source.plugins.rglob("*"), source.plan]
    for agent_dir in map(source.agent_dir, plan.present):
        paths += [agent_dir.journal, *map(agent_dir.traces.at, agent_dir.traces.rounds())]
    for process_dir in source.process_dirs():
        paths += [process_dir.journal, process_dir.trace]
    for path in filter(Path.is_file, paths):
        copy = target.path / path.relative_to(source.path)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, copy)


def _difference(differences: dict[int, int], source: RunFolder, target: RunFolder, plan: Plan) -> ReplayDiffers:
    """Says where the replay first differs, how far apart the models end, and what made the run."""
    from launcher.engines.replay import CAUSES

    n, k = next(iter(differences.items()))
    # Outside lock-step it may have spread to agents in that round, or in an earlier one.
    others = sorted(m for m, first in differences.items() if first == k and m != n)
    also = f", and in that round also at {listing(others)}" if others and plan.policy.lock_step else ""
    now = provenance_of(plan.settings)
    makers = [each.software if each else "an earlier byzmesh" for each in plan.made_with or [None]]
    cause = CAUSES
    if makers != [now.software]:
        cause = f"The run was made by {'; then by '.join(makers)}. This is {now.software}, which may round otherwise."
    sentences = [
        f"The replay first differs from the run in round {k} at agent {n}{also}.",
        _distance(source, target, plan),
        cause,
    ]
    return ReplayDiffers(" ".join(filter(None, sentences)), k, n)


def _distance(source: RunFolder, target: RunFolder, plan: Plan) -> str:
    """Between the newest models that both folders hold. Empty if there are none."""
    journals = Journals(source, plan)
    for point in reversed(journals.evaluable()):
        stored = source.read_snapshots(point, plan.honest)
        replayed = target.read_snapshots(point, stored)
        if stored and stored.keys() == replayed.keys():
            theirs, ours = (np.array([each["model"] for each in side.values()]) for side in (stored, replayed))
            with np.errstate(all="ignore"):
                gaps = abs(ours - theirs)
                share = np.linalg.norm(gaps) / np.linalg.norm(theirs)
            return (
                f"After round {journals.round(point):,} the models are {share:.1e} of their length apart, and "
                f"{gaps.max():.1e} in the entry that differs most."
            )
    return ""


def _compare(source: RunFolder, target: RunFolder) -> None:
    """Fingerprints and checksums are short. The hash leaves no doubt."""
    for point in target.gathered.rounds():
        theirs, ours = cached(source, point), cached(target, point)
        if theirs and ours and theirs.covers.keys() == ours.covers.keys() and theirs.model_sha256 != ours.model_sha256:
            message = (
                f"The replay's model_sha256 is not that in {source.gathered.at(point)}, though all checksums agree."
            )
            raise ReplayDiffers(message, point, min(ours.covers))
