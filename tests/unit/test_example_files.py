import pytest
from harness import EXAMPLES

from attacks.registry import ATTACKS
from byzmesh import BadInput, Experiment, Traits, sweep
from byzmesh.rules.registry import RULES
from launcher.studies.sweepfile import STUDIES, read_sweep


@pytest.mark.parametrize("name", ["paper-cifar10.yaml", "cifar10-recipe.yaml"])
def test_the_cifar_examples_are_valid(name):
    assert Experiment.from_file(EXAMPLES / name).model == "resnet18"


def test_the_leaderboard_has_every_rule_and_every_value_attack():
    (grid,) = read_sweep(STUDIES / "leaderboard.yaml").grids
    assert set(grid["rule"]) >= set(RULES.functions)
    assert set(grid["attack"]) >= {name for name, attack in ATTACKS.functions.items() if not Traits.of(attack).on_wire}


def test_a_shipped_sweep_goes_by_its_name():
    with pytest.raises(BadInput, match="Did you mean 'two-castle'"):
        sweep("two-castles")
