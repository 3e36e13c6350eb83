"""What each agent of a script's run is told beside the usual."""

from collections import deque
from collections.abc import Mapping

from agent.config import ScriptConfig
from byzmesh.runlog.records import Plan
from launcher.planning.compression import lag_limits
from launcher.planning.neighbourhoods import neighbourhoods_by_round


def script_configs(plan: Plan, links: Mapping[int, set[int]]) -> dict[int, ScriptConfig]:
    """By agent. `links` has those that each connects to."""
    if not (plan.script and plan.dealing):
        return {}
    settings, parents = plan.settings, _tree(plan, links)
    holders = range(len(plan.agents)) if settings.holders == "all" else plan.honest
    places = {n: place for place, n in enumerate(holders)}
    children: dict[int, list[int]] = {n: [] for n in plan.present}
    for n, parent in parents.items():
        children[parent].append(n)
    limits = None
    if plan.compression:
        weights = plan.mixing.on_average(next(neighbourhoods_by_round(plan))[1].weights)
        limits = lag_limits(settings, plan.profile, weights)
    return {
        n: ScriptConfig(
            script=plan.script,
            agents=len(plan.agents),
            rounds=plan.rounds,
            dealing=plan.dealing,
            holder=places.get(n),
            has_data=n in places or settings.holders == "iid-attackers",
            parent=parents.get(n),
            children=children[n],
            lag_limits=limits,
            backdoor=plan.backdoor,
        )
        for n in plan.present
    }


def _tree(plan: Plan, links: Mapping[int, set[int]]) -> dict[int, int]:
    """Each agent's parent. The root is the first honest agent, and no attacker passes anything on."""
    honest, root = set(plan.honest), plan.honest[0]
    parents, waiting = dict[int, int](), deque([root])
    while waiting:
        n = waiting.popleft()
        for m in sorted(links[n]):
            if m != root and m not in parents and n in links[m]:
                parents[m] = n
                if m in honest:
                    waiting.append(m)
    return parents
