"""What `--sync`, `--compute`, `--duration` and `--churn` take."""

import re

from byzmesh.core import BadInput, unknown
from byzmesh.core.plugins import canonical
from byzmesh.core.sync import ASYNC, Policy
from byzmesh.core.timing import ENDLESS
from launcher.config.units import CHANCE, TIME, Quantity, quantities, up_to_an_hour

SPAN = Quantity(
    TIME | {"": 1.0}, 0.001, 10**8, "a time of at least 1ms and at most three years, such as 60s, 5min or 2h"
)
MOST_STALE = 1000
_SYNC = {
    "full": {},
    "quorum": {"missing": Quantity({"": 1}, 0, 10_000, "a number of neighbours, such as 2")},
    "stale": {"rounds": Quantity({"": 1}, 0, MOST_STALE, f"a number of rounds up to {MOST_STALE:,}, or use async")},
    "async": {},
}
_COMPUTE = {"time": up_to_an_hour("5ms"), "jitter": up_to_an_hour("1ms")}
_SCHEDULED = dict.fromkeys(("leave", "join"), Quantity({"": 1}, 0, ENDLESS, "the number of a round, such as 100"))
_DRAWN = {
    "leave": Quantity(CHANCE, 0, 1, "a chance per round, such as 0.01, or name an agent, as in 3:leave=100"),
    "away": Quantity({"": 1}, 1, ENDLESS, "a number of rounds, such as 20"),
}


def parse_sync(text: str) -> tuple[str, Policy]:
    """The plain spelling of a policy, and what it means."""
    name, _, rest = text.partition(":")
    if (name := canonical(name)) not in _SYNC:
        raise unknown("--sync", name, _SYNC)
    given = _whole(quantities(f"--sync {name}", rest, text, _SYNC[name]), text)
    policies = {"quorum": Policy(missing=given.get("missing", "b")), "stale": Policy(given.get("rounds", 1))}
    spelling = name + "".join(f":{key}={value}" for key, value in given.items())
    return spelling, (policies | {"full": Policy(), "async": ASYNC})[name]


def parse_compute(text: str) -> tuple[int | None, dict[str, float]]:
    """The agent that one `--compute` names, or None for all, and its values in seconds."""
    agent, rest = _agent_of(text, "3:time=50ms")
    return agent, quantities("--compute", rest, text, _COMPUTE)


def parse_churn(text: str) -> tuple[int | None, dict[str, float]]:
    """The agent that one `--churn` names and its rounds, or None and the terms of a draw."""
    agent, rest = _agent_of(text, "3:leave=100,join=200")
    if agent is None:
        given = quantities("--churn without an agent", rest, text, _DRAWN)
        if given.keys() != _DRAWN.keys():
            raise BadInput(f"--churn {text!r} names no agent, so it needs leave and away, as in leave=0.01,away=20.")
        _whole({"away": given["away"]}, text)
        return agent, given
    given = quantities("--churn for one agent", rest, text, _SCHEDULED)
    if not given:
        raise BadInput(f"--churn {text!r} gives no round. Write {agent}:leave=100,join=200, or one of the two.")
    rounds = _whole(given, text)
    if rounds.get("join", ENDLESS + 1) <= rounds.get("leave", -1):
        problem = f"In --churn {text!r}, join must come after leave."
        if rounds["join"] < rounds["leave"]:
            problem += " For an agent that joins late and leaves later, give --churn twice: "
            problem += f"{agent}:join={rounds['join']} and {agent}:leave={rounds['leave']}."
        raise BadInput(problem)
    return agent, given


def _agent_of(text: str, example: str) -> tuple[int | None, str]:
    where, colon, rest = text.rpartition(":")
    if colon and not re.fullmatch(r"\s*[0-9]{1,9}\s*", where):
        raise BadInput(f"In {text!r}, {where!r} is not an agent. Give one id, as in {example}.")
    return int(where) if colon else None, rest


def _whole(values: dict[str, float], text: str) -> dict[str, int]:
    for key in (key for key, value in values.items() if value % 1):
        raise BadInput(f"In {text!r}, {key} cannot be {values[key]:g}: make it a whole number.")
    return {key: int(value) for key, value in values.items()}
