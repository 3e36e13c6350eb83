"""The mean and the worst of the honest agents' own models.

They are derived whenever they are read, so the evaluations that earlier releases cached have them too.
"""

import math
from collections.abc import Collection, Mapping

from byzmesh.learning.metrics import Better
from byzmesh.runlog.records import Evaluation, Plan, finite, meanings
from byzmesh.runlog.records.metrics import Values, directions


def figures(plan: Plan, evaluation: Evaluation) -> Values:
    """Every metric of one evaluated round."""
    known = evaluation.average | over_agents(evaluation.own.values(), directions(plan))
    return {name: known.get(name) for name in meanings(plan)}


def over_agents(own: Collection[Values], measures: Mapping[str, Better | None]) -> Values:
    """`local_…` for each measure, and `worst_…` if it has a direction. One agent without a value voids both."""
    found = {}
    for measure, better in measures.items():
        values = [value for agent in own if (value := agent.get(measure)) is not None]
        is_whole = 0 < len(values) == len(own)
        found[f"local_{measure}"] = sum(values) / len(values) if is_whole else math.nan
        if better:
            worst = min if better == "higher" else max
            found[f"worst_{measure}"] = worst(values) if is_whole else math.nan
    return finite(found)
