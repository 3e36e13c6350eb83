import numpy as np
import pytest
import torch
from harness import run_blobs

from byzmesh import BadInput
from byzmesh.runlog.records import RunFolder

MEASURED = {"transport": "inproc", "diagnostics": True}


def test_init_takes_a_scale_or_a_model_file(tmp_path):
    scaled = run_blobs(init=3, **MEASURED)
    starts = [each["model"] for each in RunFolder(scaled.folder).read_snapshots(0, [0, 9]).values()]
    assert np.array_equal(*starts)
    assert starts[0].std() == pytest.approx(3, rel=0.3)
    warm = run_blobs(init=scaled.folder / "model.pt", rounds=2)
    saved = np.concatenate([each.ravel() for each in torch.load(scaled.folder / "model.pt").values()])
    assert np.array_equal(RunFolder(warm.folder).read_snapshots(0, [0])[0]["model"], saved)
    # Equal models are evaluated as one, and a product rounds by its width.
    assert warm.metrics[0]["test_loss"] == pytest.approx(scaled.summary["test_loss"], rel=1e-6)
    with pytest.raises(BadInput, match="does not hold the state_dict of mlp"):
        run_blobs(init=scaled.folder / "model.pt", model="mlp")
    (tmp_path / "text.pt").write_text("hello")
    with pytest.raises(BadInput, match="does not hold"):
        run_blobs(init="text.pt")
