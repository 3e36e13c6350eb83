"""The columns that components add with `log`."""

import math
from collections import defaultdict

from byzmesh.runlog.records import Journals
from byzmesh.runlog.records.metrics import PER_ROUND_THEORY, SUCCESS, Values, finite, meanings, own_columns

RESERVED_SETTINGS = frozenset(
    """agents topology p rewire byz byz_ids placement attack knowledge rule tolerance dataset data_dir split partition
    beta samples validation holders algorithm model init l2 rounds batch_size lr schedule momentum local_steps augment
    seed eval_every eval_samples eval_device diagnostics tensorboard checkpoint_every keep_snapshots transport device
    deterministic threads link listen encrypt round_timeout start_timeout""".split()  # noqa: SIM905
)
"""A value that is logged under one of these names gets a prefix. Later settings, such as `loss`, rename no column."""

_TAKEN = {*PER_ROUND_THEORY, *RESERVED_SETTINGS, "validation_loss", "validation_accuracy"}
_TAKEN |= {"round", "agent", "honest_agents", "format", "status", "cell", "model_sha256", "quick", f"worst_{SUCCESS}"}


class Logged:
    """What a run's agents logged. A name that would hide another column, here or in a sweep, gets a prefix."""

    def __init__(self, journals: Journals) -> None:
        columns = {*_TAKEN, *meanings(journals.plan), *own_columns(journals.plan), *["site"] * journals.plan.by_site}
        columns |= {f"worst_test_{name}" for name in journals.plan.metrics}  # even where a metric has no direction
        honest = {name for status in journals.honest.values() for means in status.logged.values() for name in means}
        self._values: dict[tuple[int, str], dict[int, float]] = defaultdict(dict)
        for n, status in journals.statuses.items():
            for k, means in status.logged.items():
                for name, mean in means.items():
                    column = name
                    while n not in journals.honest and column in honest:
                        column = f"attack_{column}"
                    taken = column in columns or column.startswith(("local_", "tuned_", "logged_"))
                    self._values[k, f"logged_{column}" if taken else column][n] = mean
        self.columns = sorted({column for _, column in self._values})
        self.own_columns = sorted({key[1] for key, values in self._values.items() if values.keys() & journals.honest})
        """Those that honest agents fill."""

    def average(self, k: int) -> Values:
        """Over the agents that logged a name in the rounds that led up to k."""
        found = {column: self._values.get((k, column), {}).values() for column in self.columns}
        return finite({column: sum(values) / len(values) if values else math.nan for column, values in found.items()})

    def own(self, k: int, agent: int) -> Values:
        """What one honest agent logged in the rounds that led up to k."""
        return finite({column: self._values.get((k, column), {}).get(agent, math.nan) for column in self.own_columns})
