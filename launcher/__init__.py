"""The `launch` command and the Python API.

from launcher import Experiment, run

results = run(Experiment(topology="er", p=0.7, byz=2))
print(results.summary["test_accuracy"], results.folder)
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from launcher.shadowing import refuse_shadows

refuse_shadows()

if TYPE_CHECKING:
    from agent.errors import BadInput
    from agent.rules.context import Degree, RuleContext
    from attacks.context import AttackContext, Traits
    from launcher.api import report, resume, run
    from launcher.comparing import compare
    from launcher.experiment import Experiment
    from launcher.lab.cooperation import cooperation
    from launcher.lab.paper import paper
    from launcher.lab.stability import stability
    from launcher.lab.sweeps import Study, sweep
    from launcher.results import Results, RunFailed
    from launcher.survey import topology

__all__ = [
    "AttackContext",
    "BadInput",
    "Degree",
    "Experiment",
    "Results",
    "RuleContext",
    "RunFailed",
    "Study",
    "Traits",
    "compare",
    "cooperation",
    "paper",
    "report",
    "resume",
    "run",
    "stability",
    "sweep",
    "topology",
]

_MODULES = {
    "AttackContext": "attacks.context",
    "BadInput": "agent.errors",
    "Degree": "agent.rules.context",
    "Experiment": "launcher.experiment",
    "Results": "launcher.results",
    "RuleContext": "agent.rules.context",
    "RunFailed": "launcher.results",
    "Study": "launcher.lab.sweeps",
    "Traits": "attacks.context",
    "compare": "launcher.comparing",
    "cooperation": "launcher.lab.cooperation",
    "paper": "launcher.lab.paper",
    "stability": "launcher.lab.stability",
    "sweep": "launcher.lab.sweeps",
    "topology": "launcher.survey",
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that `launch --help` and the fork server load only what they need."""
    if name not in __all__:
        raise AttributeError(f"module 'launcher' has no attribute {name!r}")
    return getattr(importlib.import_module(_MODULES.get(name, "launcher.api")), name)
