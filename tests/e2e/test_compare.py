"""`launch compare`."""

from pathlib import Path

import pytest
from harness import run_blobs

import byzmesh
from byzmesh import BadInput


def test_compare_shows_what_differs_and_never_overwrites(capsys):
    runs = [
        run_blobs(transport="inproc", byz=2, rule=rule, out=f"<{rule}>", rounds=k)
        for rule, k in (("mean", 40), ("tm", 20))
    ]
    page = byzmesh.compare([each.folder for each in runs], "both.html").read_text()
    assert all(
        text in page for text in ("&lt;tm&gt; (rule tm, rounds 20)", "end at different rounds", "data:image/svg")
    )
    assert "<tm>" not in page
    assert f"{runs[0].summary['test_loss']:.4f}" in capsys.readouterr().out
    for folders, message in (
        (["<mean>", "<tm>"], "never overwritten"),
        (["<tm>", "./<tm>"], "different"),
        (["<tm>", "."], "no run"),
    ):
        with pytest.raises(BadInput, match=message):
            byzmesh.compare(folders, "both.html")
    assert Path("both.html").read_text() == page
