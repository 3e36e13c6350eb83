"""All that an agent needs to go on from a round. Random streams are keyed by round, so they need nothing."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from agent.bundle import Bundle, Series
from agent.storage import read_arrays, write_arrays

if TYPE_CHECKING:
    import torch


def save(series: Series, k: int, state: dict[str, Any], bundle: Bundle) -> None:
    """Save tensors and JSON values, and keep enough older rounds that all agents hold a common one."""
    import torch

    arrays = {key: value.cpu().contiguous().numpy() for key, value in state.items() if torch.is_tensor(value)}
    notes = {key: value for key, value in state.items() if key not in arrays}
    series.path.mkdir(exist_ok=True)
    write_arrays(series.at(k), arrays, notes, durable=True)
    # Beyond the drift: the newest, one that others may just be writing, and one in case that is torn.
    keep = bundle.network.reach // bundle.checkpoint_every + 3
    for old in series.rounds()[:-keep]:
        series.at(old).unlink(missing_ok=True)


def load(series: Series, k: int, device: torch.device) -> dict[str, Any] | None:
    import torch

    if (content := read_arrays(series.at(k))) is None:
        return None
    arrays, notes = content
    return {**notes, **{key: torch.tensor(array, device=device) for key, array in arrays.items()}}


def is_sound(series: Series, k: int) -> bool:
    return read_arrays(series.at(k)) is not None
