"""benchmarks/defaults.py, in its quick form."""

import sys

import pytest
from harness import ROOT

sys.path.append(str(ROOT / "benchmarks"))
import defaults


@pytest.mark.parametrize("byz", [0, 2])
@pytest.mark.parametrize("case", list(defaults.cases(quick=True)), ids=str)
def test_every_component_learns_with_only_its_name_or_says_what_to_give(case, byz):
    verdict = defaults.judged(case, byz)
    assert verdict.passed, verdict.text
