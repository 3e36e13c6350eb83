"""What an audit tries. Any change here that can move a figure needs a new `VERSION`."""

from dataclasses import dataclass
from typing import Any

VERSION = 1
SAMPLES, VALIDATION = 300, 2000
"""Per agent, and held out, on the default data."""
LINEAR_START = 0.0
"""The `--init` of a linear model, unless the user gives one."""
FIRST_SCREENING_SEED = 100
"""The figures come from the seeds 0, 1 and so on, which have no say in the choice of an attack."""


@dataclass(frozen=True)
class Scenario:
    """A graph with attackers in fixed places, and how unlike the honest agents' data is."""

    name: str
    topology: str
    agents: int
    byz_ids: tuple[int, ...]
    degree: int
    b: int
    beta: float
    reference: str = "tm"
    at_the_edge: bool = False
    """Any other has d ≥ 4b + 2, which meets the condition of every built-in rule."""

    @property
    def settings(self) -> dict[str, Any]:
        """Attackers hold a random sample, so that which classes they take away does not decide the result."""
        graph = {"topology": self.topology, "agents": self.agents}
        return graph | {"partition": "dirichlet-equal", "beta": self.beta, "holders": "iid-attackers"}


# The attackers have the first id and a late one, so that no place in the inbox is always honest.
_DENSE = ("complete", 11, (0, 10), 10, 2)
_SPARSE = ("small-world:degree=6,shortcuts=0", 14, (0, 7), 6, 1)
SCENARIOS = (
    Scenario("dense-mild", *_DENSE, beta=10),
    Scenario("dense-strong", *_DENSE, beta=0.3),
    Scenario("sparse-mild", *_SPARSE, beta=10),
    Scenario("sparse-strong", *_SPARSE, beta=0.3),
    Scenario("edge", "complete", 6, (0, 5), 5, 2, beta=1, at_the_edge=True),
)
SEARCHED = ("sign-flip", "alie", "dissensus", "spectral")
SCALES = (0.3, 3, 30)
"""In place of a search, where the algorithm has no rule to search against."""
FIXED = (
    *("sign-flip", "alie", "dissensus"),  # a search is greedy, so over a whole run the default can be stronger
    *(f"min-max:direction={each}" for each in ("std", "sign", "unit")),
    *(f"min-sum:direction={each}" for each in ("std", "unit")),
    *(f"ipm:eps={each}" for each in (0.1, 1, 10)),
    *(f"gaussian:std={each}" for each in (0.01, 1)),
    *("fang", "mimic", "duplicate", "isolation", "label-flip", "constant", "huge", "nan"),
)
BACKDOORS = ("", ",boost=5", ",split=true", ",quiet=0.95")


@dataclass(frozen=True)
class Effort:
    """How much an audit tries."""

    scenarios: tuple[Scenario, ...]
    rounds: int
    seeds: int
    halving: tuple[tuple[float, int], ...]
    """For each stage: its share of the rounds, and how many attacks go on."""


FULL = Effort(SCENARIOS, 120, 5, ((1 / 6, 8), (1 / 2, 3), (1, 1)))
QUICK = Effort(SCENARIOS[1:3], 40, 3, ((1 / 4, 3), (1, 1)))


def attacks(searching: bool) -> list[str]:
    """Every value attack but the backdoors."""
    scales = ["search"] if searching else SCALES
    return [*(f"{name}:scale={scale}" for name in SEARCHED for scale in scales), *FIXED]
