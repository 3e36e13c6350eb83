"""YAML's merge key in experiment and sweep files."""

import pytest

from byzmesh import BadInput, Experiment
from launcher.config.files import read_config
from launcher.studies.sweepfile import read_sweep


def saved(tmp_path, text):
    (tmp_path / "e.yaml").write_text(text, encoding="utf-8")
    return tmp_path / "e.yaml"


@pytest.mark.parametrize(
    "text",
    [
        "<<: {byz: 1, batch_size: 8}\nbyz: 2",
        "batch-size: 8\n<<: {byz: 2, batch_size: 1}",
        "<<: [{byz: 2}, {byz: 1, batch_size: 8}]",
        "defaults: &defaults {byz: 2, batch_size: 1}\n<<: *defaults\nbatch_size: 8",
        "x-all:\n  a: &a {byz: 2}\n  b: &b {<<: *a, batch_size: 8}\n<<: *b",
        "base: &base {byz: 2, batch_size: 8}\n<<: *base",
    ],
)
def test_own_keys_win_and_then_the_first_source(tmp_path, text):
    assert read_config(saved(tmp_path, text)).values == {"byz": "2", "batch_size": "8"}


def test_merges_in_a_sweep(tmp_path):
    text = """
common: &common {rounds: 7, byz: 1}
base: {<<: *common, byz: 2}
grid:
  - &first {rule: [mean, ios], lr: [0.1]}
  - {<<: *first, lr: [0.2]}
"""
    sweep = read_sweep(saved(tmp_path, text))
    assert sweep.base == {"rounds": "7", "byz": "2"}
    assert sweep.grids == [{"rule": ["mean", "ios"], "lr": [lr]} for lr in ("0.1", "0.2")]


def test_a_setting_that_is_merged_elsewhere_stays(tmp_path):
    sweep = read_sweep(saved(tmp_path, "base: &base {rounds: 7}\ngrid: {<<: *base, lr: [1]}"))
    assert (sweep.base, sweep.grids) == ({"rounds": "7"}, [{"rounds": ["7"], "lr": ["1"]}])


BOMB = "a0: &a0 {}\n" + "".join(f"a{n + 1}: &a{n + 1} {{<<: [{f'*a{n}, ' * 30}]}}\n" for n in range(9))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("<<: {byz: 1}\nbyz: 2\nbyz: 3", "line 3: 'byz' is given twice"),
        ("<<:\n  byz: 1\n  byz: 2", "line 3: 'byz' is given twice"),
        ("<<: {byz: 1}\n<<: {lr: 1}", "line 2: '<<' is given twice"),
        ("byz: &n 1\n<<: *n", "line 2: `<<` merges"),
        ("&all {<<: *all}", "expands too far"),
        pytest.param(BOMB, "expands too far", id="bomb"),
        ("lr: 1\nbyz:\u00a02\nrounds: 3", "line 2: this has a no-break space"),
        ("defaults: &unused {byz: 1}", "line 1.*defaults"),
        ("d: &d\n  lr: 1\n  rounds: many\n<<: *d", "line 3.*rounds"),
        ("d: &d\n  rounds: 1\n<<: *d\nrounds: many", "line 4.*rounds"),
    ],
)
def test_a_bad_file_names_its_line(tmp_path, text, message):
    with pytest.raises(BadInput, match=message):
        Experiment.from_file(saved(tmp_path, text))
