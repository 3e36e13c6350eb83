"""An experiment as a user gives it. Its settings are declared in byzmesh/core/settings.py."""

from __future__ import annotations

from functools import reduce
from pathlib import Path
from typing import Any, Literal

from pydantic import ConfigDict, ValidationError, model_validator

from byzmesh.core import BadInput, user_path
from byzmesh.core.plugins.trust import granting
from byzmesh.core.script import TAKEN_OVER
from byzmesh.core.settings import BATCH_SIZE, Count, Invocation, Natural, RunSettings
from byzmesh.core.timing import ENDLESS
from launcher.config import spelling


class Experiment(Invocation, RunSettings):
    """What to run. Every setting is a keyword, as in `Experiment(byz=2, batch_size=64)`.

    Bad settings raise `BadInput`. Those that are left at None are derived from the others when the run starts.
    """

    model_config = ConfigDict(extra="forbid")

    def __init__(self, **given: Any) -> None:
        try:
            super().__init__(**spelling.tidy(given, KEYS))
        except ValidationError as error:
            raise spelling.explain(error) from None

    @classmethod
    def from_file(cls, path: str | Path, *, trust: bool = False, **overrides: Any) -> Experiment:
        """Read a YAML or JSON file, such as a run's experiment.yaml. The overrides win.

        `trust` lets code run that came with somebody else's run folder.
        """
        from launcher.config.files import open_code, read_config  # it loads NumPy, which --help has no use for

        config = read_config(user_path(path))
        kind = ReleasedExperiment if config.format == 1 else cls
        with granting(trust):
            overridden = spelling.tidy(overrides, KEYS, keep_auto=True)
            open_code(config, overridden)
            with config.locating(overridden):
                return kind.layered(config.values, overrides)

    @classmethod
    def layered(cls, *layers: dict[str, Any]) -> Experiment:
        """Each layer of settings wins over those before it."""
        return cls(**reduce(lambda base, top: spelling.overlay(base, top, KEYS), layers))

    def replace(self, **changes: Any) -> Experiment:
        """A checked copy with some settings changed."""
        return self.layered(self.model_dump(by_alias=True, exclude_unset=True), changes)

    @model_validator(mode="after")
    def _agree(self) -> Experiment:
        if self.byz_ids is not None:
            if len(set(self.byz_ids)) < len(self.byz_ids):
                raise BadInput("--byz-ids names an agent twice. Name each one once.")
            if self.byz not in (None, len(self.byz_ids)):
                raise BadInput(f"--byz is {self.byz}, but --byz-ids names {len(self.byz_ids)}. Leave --byz out.")
        for key in sorted(TAKEN_OVER.keys() & self.model_fields_set) if self.script else ():
            flag = f"--{key.replace('_', '-')}"
            raise BadInput(f"{flag} belongs to the built-in loop, and a script {TAKEN_OVER[key]}. Leave it out.")
        if self.follow and not self.script:
            raise BadInput("--follow shows what a script prints. Add --script, or leave it out.")
        size = self.validation
        if size > 1 and size % 1:
            raise BadInput(f"--validation cannot be {size:g}: make it a fraction below 1, or a whole number.")
        if self.l2 == 0 and self.schedule.partition(":")[0] == "theory":
            raise BadInput("--schedule theory divides by l2. Make --l2 greater than 0.")
        if self.eval_interval and not self.duration:
            raise BadInput("--eval-interval is for runs that --duration ends. Add that, or use --eval-every.")
        if not self.attack:
            raise BadInput("--attack is empty. Name one, or leave it out for sign-flip.")
        if self.agents is not None:
            self.check_counts(self.agents)
        return self

    @property
    def attackers(self) -> int:
        """How many agents are Byzantine, whether `byz` or `byz_ids` says so."""
        return self.byz or len(self.byz_ids or ())

    @property
    def most_rounds(self) -> int:
        """`rounds`, whose default does not end a run that has a `duration` or a `script`."""
        return ENDLESS if (self.duration or self.script) and "rounds" not in self.model_fields_set else self.rounds

    def check_counts(self, agents: int) -> None:
        """Refuse attackers that do not fit into a graph of this many agents."""
        if (byz := self.attackers) >= agents:
            raise BadInput(f"{byz} Byzantine agents of {agents} leave no honest one. Lower --byz, or raise --agents.")
        if strays := [n for n in self.byz_ids or () if n >= agents]:
            raise BadInput(f"--byz-ids names agent {strays[0]}, which does not exist. Use ids from 0 to {agents - 1}.")


class ReleasedExperiment(Experiment):
    """One that version 0.1.0 or 0.2.0 stored. What it leaves open means what it meant then."""

    placement: Literal["minority", "random", "hubs", "bridges"] = "random"
    tolerance: Natural | Literal["exact", "max"] | None = "max"
    partition: str | None = "dirichlet"
    eval_every: Count | None = 100
    batch_size: Count | Literal["full"] | None = BATCH_SIZE


KEYS = [field.alias or name for name, field in Experiment.model_fields.items()]
INVOCATION = set(Invocation.model_fields)
"""Settings that belong to one call and not to the experiment, and so are not saved with a run."""
