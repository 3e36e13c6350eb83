"""Roughly how long a cell is, from its settings alone: a plan for each cell would take too long to draw."""

import math
import statistics
from typing import NamedTuple

from agent.transport.kinds import TRANSPORTS
from launcher.config.experiment import Experiment
from launcher.config.linkspec import parse_link
from launcher.config.timespec import parse_compute, parse_sync
from launcher.planning.synchrony import POINTS, SIMULATED_STEP, default_eval_every, is_simulated


class Length(NamedTuple):
    """What a cell's cost follows from."""

    rounds: float
    """The mean over its agents."""
    evaluations: int
    real_seconds: float
    """The least that it takes, where steps and links hold real processes up."""
    is_timed: bool
    """A real clock ends it, so it takes no longer either."""


def length_of(experiment: Experiment, agents: int, step: float) -> Length:
    """`step` is the work of one local step, in seconds."""
    policy, in_process = parse_sync(experiment.sync)[1], TRANSPORTS[experiment.transport].in_process
    links = [values for _, values in map(parse_link, experiment.link)]
    simulated = is_simulated(experiment, policy)
    least = {n: values["time"] for n, values in map(parse_compute, experiment.compute) if "time" in values}
    times = [least.get(n, least.get(None, 0.0)) for n in range(agents)]
    work = step * (agents if in_process else 1)
    paces = [experiment.local_steps * (each or SIMULATED_STEP.time if simulated else max(each, work)) for each in times]
    if policy.waits:
        delay = max((values.get("delay", 0.0) for values in links), default=0.0)
        paces = [(max(paces) if policy.bounds_drift else statistics.median(paces)) + delay]
    duration = experiment.duration or math.inf
    rounds = statistics.fmean(min(experiment.most_rounds, duration / pace) for pace in paces)
    real = 0.0 if simulated else min(duration, experiment.most_rounds * max(paces))
    if not experiment.duration:
        every = experiment.eval_every or default_eval_every(experiment.rounds)
        return Length(rounds, experiment.rounds // every + 1, real, False)
    points = math.ceil(duration / experiment.eval_interval) if experiment.eval_interval else POINTS
    return Length(rounds, points + 1, real, not simulated)
