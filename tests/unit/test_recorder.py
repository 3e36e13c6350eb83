"""Progress lines, and how many checkpoints stay."""

import shutil
from contextlib import closing
from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch
from mesh import mesh

from agent.runtime import recorder
from agent.runtime.checkpoints import Saver, entry_of
from agent.runtime.due import Periodic
from agent.runtime.journal import Journal
from agent.runtime.records import RecordFiles
from byzmesh.runlog.records import AgentDir
from byzmesh.runlog.records.journals import parse


@pytest.mark.parametrize(("slowdown", "rounds"), [(1, [1, 3, 5, 7, 9]), (3, [1, 7])])
def test_progress_is_written_for_the_first_round_and_then_less_often_in_a_crowd(
    tmp_path, monkeypatch, slowdown, rounds
):
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(recorder, "time", SimpleNamespace(perf_counter=lambda: clock.now, process_time=float))
    with mesh() as configs:
        config = replace(configs[0][0], network=replace(configs[0][0].network, slowdown=slowdown))
    with closing(Journal(AgentDir(tmp_path))) as journal:
        records = RecordFiles.of_agent(config, journal, AgentDir(tmp_path), starts=0, eager=False)
        writer = recorder.Recorder([config], records, Periodic(config), 0)
        writer.watch(SimpleNamespace(models=lambda rounds: {}, states=tuple, settle=tuple))
        for k in range(10):
            clock.now += 0.5
            writer.record(k, away=())
    lines = parse(AgentDir(tmp_path).journal.read_bytes())
    assert [line["round"] for line in lines if line["event"] == "progress"] == rounds


def test_old_checkpoints_go_and_their_folder_may_be_deleted_meanwhile(tmp_path):
    series = AgentDir(tmp_path).checkpoints
    with mesh(checkpoint_every=100) as configs:
        saver = Saver(series, configs[0][0])
        for k in range(1, 8):
            saver.save(k, {0: entry_of({"model": torch.zeros(2)})})
            saver.settle()
            if k == 2:
                shutil.rmtree(series.path)
    assert series.rounds() == [5, 6, 7]
