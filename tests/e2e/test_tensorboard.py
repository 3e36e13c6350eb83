"""The TensorBoard mirror."""

import pytest
from harness import run_blobs

import byzmesh


def test_tensorboard_holds_each_round_once_also_after_a_resume():
    events = pytest.importorskip("tensorboard.backend.event_processing.event_file_loader")
    results = byzmesh.resume(
        run_blobs(transport="inproc", tensorboard=True).folder, rounds=60, quiet=True, no_report=True
    )
    (path,) = (results.folder / "tensorboard").iterdir()
    values = [
        (event.step, value) for event in events.EventFileLoader(str(path)).Load() for value in event.summary.value
    ]
    found = [(k, value.tensor.float_val[0]) for k, value in values if value.tag == "test_loss"]
    assert found == [(row["round"], pytest.approx(row["test_loss"])) for row in results.metrics]
