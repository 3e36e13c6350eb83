"""What the Python API returns."""

import html
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from byzmesh.core import BadInput, Tensor, unknown

if TYPE_CHECKING:
    from pandas import DataFrame

    from byzmesh.runlog.evaluation.predictor import Predictor


@dataclass(frozen=True)
class Results:
    """A run's outcome, as its folder holds it. In a notebook it shows its metrics."""

    folder: Path | None
    """The run folder; None after a dry run."""
    summary: dict[str, Any] = field(repr=False)
    """As in summary.json."""
    metrics: list[dict[str, Any]] = field(repr=False)
    """One row per evaluated round, as in metrics.csv. `pandas.DataFrame` takes it as it is."""
    agent_metrics: list[dict[str, Any]] = field(repr=False)
    """One row per evaluated round and honest agent, as in agents.csv."""
    settings: dict[str, Any] = field(repr=False)
    """Every setting, with the derived ones filled in."""

    @property
    def status(self) -> str:
        """How the run ended, such as `finished`, `diverged` or `degraded`. After a dry run it is `planned`."""
        return str(self.summary["status"])

    def frame(self, table: str = "metrics") -> "DataFrame":
        """`metrics` or `agent_metrics` as a pandas frame."""
        return frame_of(self, table, ("metrics", "agent_metrics"))

    def _repr_html_(self) -> str:
        from byzmesh.runlog.results import headline

        where = f"Run folder: {self.folder}" if self.folder else ""
        lines = [f"{self.status} on {self.summary.get('dataset')}. {where}"]
        frame = self.frame()
        if self.metrics and headline.is_of_a_script(self.summary):
            lines += headline.sentences(self.summary)
        elif self.metrics:
            lines += headline.sentences(self.summary)
            others = [f"local_{measure}" for measure in (*headline.tested(self.summary), "test_loss", "train_loss")]
            leading = headline.headline(self.summary, headline.has_personal_models(self.summary))
            names = dict.fromkeys(["round", *leading, *others, "gap", "generalization_error"])
            frame = frame[list(names)].rename(columns=headline.titles(self.summary))
        return as_html([*lines, *self.summary.get("warnings", ()), *self.summary.get("notes", ())], frame)

    def state_dict(self, agent: int | None = None, *, trust: bool = False) -> dict[str, Tensor]:
        """The state_dict of the honest agents' average model, or of one honest agent's own.

        `trust` is as for `load_model`. It matters only for an agent's own model, and never for the run of a script.
        """
        import torch

        if agent is not None and self.folder is not None:
            from byzmesh.core.plugins.trust import granting
            from byzmesh.runlog.evaluation.predictor import own_state_dict
            from byzmesh.runlog.records import RunFolder

            with granting(trust):
                return own_state_dict(RunFolder(self.folder), agent)
        if self.folder is None or not (self.folder / "model.pt").exists():
            raise BadInput("This run has no model: no round of it was evaluated.")
        state: dict[str, Tensor] = torch.load(self.folder / "model.pt", weights_only=True)
        return state

    def load_model(self, agent: int | None = None, *, trust: bool = False) -> "Predictor":
        """The average honest model, or one honest agent's own, as a module that takes raw samples.

        `trust` allows the model's code to run even if it came with somebody else's run folder.
        """
        from byzmesh.core.plugins.trust import granting
        from byzmesh.runlog.evaluation.predictor import load_model
        from byzmesh.runlog.records import RunFolder

        if self.folder is None:
            raise BadInput("A dry run has no model.")
        with granting(trust):
            return load_model(RunFolder(self.folder), agent)


@dataclass(frozen=True)
class Study:
    """What a sweep or another study returns. In a notebook it shows its table."""

    folder: Path
    """The study's folder."""
    results: list[dict[str, Any]] = field(repr=False)
    """As in the study's main CSV file."""
    curves: list[dict[str, Any]] = field(default_factory=list, repr=False)
    """For a sweep, the metrics at every evaluated round, as in curves.csv."""
    table: list[dict[str, Any]] = field(default_factory=list, repr=False, kw_only=True)
    """For a sweep, the means over seeds and their intervals, as in table.csv."""
    shown: list[dict[str, Any]] = field(default_factory=list, repr=False, kw_only=True)
    """What a notebook shows, if not the `results`."""

    def frame(self, table: str = "results") -> "DataFrame":
        """`results`, `curves` or `table` as a pandas frame."""
        return frame_of(self, table, ("results", "curves", "table"))

    def _repr_html_(self) -> str:
        from pandas import DataFrame

        return as_html([f"Study folder: {self.folder}"], DataFrame(self.shown or self.results))


def frame_of(owner: object, table: str, tables: Sequence[str]) -> "DataFrame":
    """One of the owner's `tables`."""
    from pandas import DataFrame

    if table not in tables:
        raise unknown("table", table, tables)
    return DataFrame(getattr(owner, table))


def as_html(lines: Sequence[str], frame: "DataFrame") -> str:
    """For a notebook. The classes keep MathJax away from a user's dollar signs."""
    table = "" if frame.empty else frame.to_html(index=False, max_rows=60, na_rep="n/a")
    paragraphs = "".join(f"<p>{html.escape(line)}</p>" for line in lines)
    return f'<div class="tex2jax_ignore mathjax_ignore">{paragraphs}{table}</div>'


class RunFailed(RuntimeError):
    """A run started, but could not finish."""

    def __init__(self, message: str, results: Results | None = None) -> None:
        super().__init__(message)
        self.results: Results | None = results
        """What there is of the run, if it could be written."""


class ReplayDiffers(RunFailed):
    """A replay did not give the run's bits. It is a `RunFailed`."""

    def __init__(self, message: str, round: int = 0, agent: int = 0) -> None:
        super().__init__(message)
        self.round: int = round
        """The first round that differs."""
        self.agent: int = agent
        """The agent whose model differs in it."""
