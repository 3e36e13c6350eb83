import runpy
from pathlib import Path

import pytest

from launcher import Experiment

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.mark.parametrize("name", ["paper-cifar10.yaml", "cifar10-recipe.yaml"])
def test_the_cifar_examples_are_valid(name):
    assert Experiment.from_file(EXAMPLES / name).model == "resnet18"


def test_the_python_example(capsys):
    runpy.run_path(str(EXAMPLES / "from_python.py"))
    losses = {
        line.split(":")[0]: float(line.split()[-1]) for line in capsys.readouterr().out.splitlines() if "loss" in line
    }
    assert losses["ios"] < losses["mean"]
