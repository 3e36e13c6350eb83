"""A regression that is trained on standardized targets, in the user's units."""

import torch
from torch import Tensor, nn

from byzmesh.data.units import Units

State = dict[str, Tensor]


def restored(values: Tensor, units: Units, dtype: str) -> Tensor:
    """A batch of standardized outputs or targets in the user's units."""
    rows = values.double().reshape(len(values), -1)
    rows = rows * rows.new_tensor(units.deviations) + rows.new_tensor(units.means)
    return rows.reshape(values.shape).to(getattr(torch, dtype))


def state_in_units(state: State, module: nn.Module, units: Units) -> State:
    """The state_dict of a built-in model whose last layer gives the user's units. Its bias has the units' type."""
    weight, bias = _linear_layers(module)[-1]
    deviations, means = _tensors(units.deviations, units.means)
    return state | {
        weight: (state[weight] * deviations[:, None]).float(),
        bias: (state[bias] * deviations + means).to(getattr(torch, units.dtype)),
    }


def standardized_state(state: State, module: nn.Module, units: Units) -> State:
    """The reverse of `state_in_units`."""
    weight, bias = _linear_layers(module)[-1]
    deviations, means = _tensors(units.deviations, units.means)
    return state | {weight: state[weight] / deviations[:, None], bias: (state[bias] - means) / deviations}


def state_for_features(state: State, module: nn.Module, before: Units, now: Units) -> State:
    """The state_dict of a built-in model that gives the same outputs when its features are standardized otherwise."""
    weight, bias = _linear_layers(module)[0]
    old_means, old_deviations, means, deviations = _tensors(before.means, before.deviations, now.means, now.deviations)
    raw = state[weight] / old_deviations
    return state | {weight: raw * deviations, bias: state[bias] + raw @ (means - old_means)}


def _linear_layers(module: nn.Module) -> list[tuple[str, str]]:
    """The keys of each one's weight and bias."""
    names = [name for name, layer in module.named_modules() if isinstance(layer, nn.Linear)]
    return [(f"{name}.weight".lstrip("."), f"{name}.bias".lstrip(".")) for name in names]


def _tensors(*lists: list[float]) -> list[Tensor]:
    return [torch.tensor(values, dtype=torch.float64) for values in lists]
