import numpy as np
import pytest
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
    assert warm.metrics[0]["test_loss"] == scaled.summary["test_loss"]
    with pytest.raises(BadInput, match="does not hold the state_dict of mlp"):
        run_blobs(init=scaled.folder / "model.pt", model="mlp")
    (tmp_path / "text.pt").write_text("hello")
    with pytest.raises(BadInput, match="does not hold"):
        run_blobs(init="text.pt")
