"""`--privacy epsilon=3`, and `--privacy noise=1.1,clip=1,delta=1e-5`."""

from typing import Any, get_args

from byzmesh.core import BadInput, unknown
from byzmesh.core.plugins import split_options
from byzmesh.privacy.accounting import LEAST_NOISE, MOST_NOISE
from byzmesh.privacy.config import Accountant, Privacy
from launcher.config.units import Quantity

NONE = "none"
AMOUNTS = ("epsilon", "noise")
_PLAIN = {"": 1.0}
NUMBERS = {
    "epsilon": Quantity(_PLAIN, 0.01, 1e6, "a number from 0.01 to a million, such as 3"),
    "noise": Quantity(_PLAIN, LEAST_NOISE, MOST_NOISE, f"a number from {LEAST_NOISE} to a million, such as 1.1"),
    "clip": Quantity(_PLAIN, 1e-6, 1e6, "a number from 1e-6 to a million, such as 1"),
    "delta": Quantity(_PLAIN, 1e-12, 0.1, "a number from 1e-12 to 0.1, such as 1e-5"),
}
WORDS: dict[str, dict[str, Any]] = {
    "accountant": {name: name for name in get_args(Accountant)},
    "secret": {"true": True, "false": False},
}
_FORM = "Write --privacy epsilon=3, or --privacy noise=1.1,clip=1,delta=1e-5."


def parse_privacy(text: str) -> tuple[str, Privacy | None]:
    """The setting in one spelling, and what it asks for."""
    if text.strip().lower() == NONE:
        return NONE, None
    if "=" not in text:
        raise BadInput(f"--privacy cannot be {text[:60]!r}. {_FORM}")
    given = split_options(text, text)
    for key in given.keys() - {*NUMBERS, *WORDS}:
        raise unknown("option", key, [*NUMBERS, *WORDS], " of --privacy")
    if ("epsilon" in given) == ("noise" in given):
        raise BadInput(f"--privacy takes either epsilon or noise, since each follows from the other. {_FORM}")
    values: dict[str, Any] = {}
    spelled = []
    for key in (key for key in NUMBERS if key in given):
        if key == "epsilon" and given[key].lower().lstrip(".") in ("inf", "infinity", "∞"):
            raise BadInput("An infinite epsilon is a run without privacy. Write none in its place.")
        values[key] = NUMBERS[key].read(given[key], f"In --privacy, {key}")
        spelled.append(f"{key}={values[key]:.15g}")
    for key in (key for key in WORDS if key in given):
        if (word := given[key].lower()) not in WORDS[key]:
            raise BadInput(f"In --privacy, {key} cannot be {given[key]!r}: make it {' or '.join(WORDS[key])}.")
        values[key] = WORDS[key][word]
        spelled.append(f"{key}={word}")
    return ",".join(spelled), Privacy(**values)


def privacy_option(text: str, option: str) -> Any:
    """One option's value, as a sweep's tables show it."""
    _, privacy = parse_privacy(text)
    if privacy is None:
        return NONE if option in AMOUNTS else None
    value = getattr(privacy, option)
    return int(value) if isinstance(value, float) and value.is_integer() else value


def with_privacy_option(text: str, option: str, value: object) -> str:
    """For a sweep over one option. `epsilon` and `noise` take each other's place, and none turns privacy off."""
    is_amount = option in AMOUNTS
    if is_amount and str(value).lower() == NONE:
        return NONE
    given = {} if text == NONE else split_options(text, text)
    if is_amount:
        given = {key: each for key, each in given.items() if key not in AMOUNTS}
    elif not given:
        return NONE
    return ",".join(f"{key}={each}" for key, each in (given | {option: str(value)}).items())
