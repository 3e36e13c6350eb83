import pytest
from harness import EXAMPLES

from byzmesh import BadInput, Experiment, sweep


@pytest.mark.parametrize("name", ["paper-cifar10.yaml", "cifar10-recipe.yaml"])
def test_the_cifar_examples_are_valid(name):
    assert Experiment.from_file(EXAMPLES / name).model == "resnet18"


def test_a_shipped_sweep_goes_by_its_name():
    with pytest.raises(BadInput, match="Did you mean 'two-castle'"):
        sweep("two-castles")
