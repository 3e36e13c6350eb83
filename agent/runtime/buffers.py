"""Messages as bytes: the fields lie one after the other, each at a multiple of its entries' size."""

import math
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from weakref import WeakValueDictionary

import torch
from torch import Tensor

from agent.transport.base import Payload
from byzmesh.algorithms.messages import Field, Message
from byzmesh.core import Array, PluginFailed, as_array, computable

_SHARED = WeakValueDictionary[object, Tensor]()


@dataclass(frozen=True)
class Slot:
    """A field's place in a payload."""

    span: slice
    dtype: torch.dtype
    shape: torch.Size


def lay_out(fields: Sequence[Field], model: Tensor) -> dict[str, Slot]:
    """Sender and receiver both work this out from the plan, so a payload describes nothing."""
    slots, end = {}, 0
    for field in fields:
        dtype, shape = getattr(torch, field.dtype), torch.Size(model.shape if field.shape is None else field.shape)
        start = end + -end % dtype.itemsize
        end = start + shape.numel() * dtype.itemsize
        slots[field.name] = Slot(slice(start, end), dtype, shape)
    return slots


def size_of(slots: Mapping[str, Slot]) -> int:
    """The bytes in a payload."""
    return int(max(slot.span.stop for slot in slots.values()))


def is_plainly_finite(array: Array) -> bool:
    """One dot product shows that all entries are. Only an overflow or a fault needs a closer look."""
    entries = computable(array.ravel())
    return math.isfinite(entries.dot(entries))


class Outgoing:
    """One message. `values` and `payload` show the same copy of it, which lasts until the next is packed."""

    def __init__(self, slots: Mapping[str, Slot], model: Tensor, through_host: bool) -> None:
        self._bytes = model.new_zeros(size_of(slots), dtype=torch.uint8)
        self._staged = _on_host(self._bytes) if through_host else self._bytes
        self.values = {
            name: as_array(self._bytes[slot.span].view(slot.dtype).view(slot.shape)) for name, slot in slots.items()
        }
        self.payload: Payload = self._staged.numpy().data if through_host else self._bytes

    def pack(self, message: Message) -> None:
        """Copy these fields in."""
        for name, given in message.items():
            kept, value = self.values[name], as_array(given)
            if kept.shape != value.shape or kept.dtype != value.dtype:
                raise PluginFailed(
                    f"The field {name} is {value.dtype} {tuple(value.shape)}, but in the algorithm's trial it was "
                    f"{kept.dtype} {tuple(kept.shape)}. Keep its type and shape the same for all agents and rounds."
                )
            kept[...] = value
        if self._staged is not self._bytes:
            self._staged.copy_(self._bytes)

    def is_finite(self) -> bool:
        """As `is_plainly_finite`, for every field."""
        return all(map(is_plainly_finite, self.values.values()))


class Incoming:
    """One field of the received messages, as a matrix with a row per sender."""

    def __init__(self, slot: Slot, most: int, model: Tensor, through_host: bool, shared_as: str | None) -> None:
        """Agents that need a field only while they combine it can share its memory, and so find it in the cache."""
        self._slot, self._through_host = slot, through_host
        key = (threading.get_ident(), shared_as, model.device, slot.dtype, slot.shape)
        if (space := _SHARED.get(key)) is None or len(space) < most:
            space = model.new_zeros(most, *slot.shape, dtype=slot.dtype)
            _SHARED.update({key: space} if shared_as else {})
        self._space, self._landing = space, _on_host(space[:most]) if through_host else space

    def place(self, senders: Sequence[int]) -> None:
        """From now on, the rows are these senders'."""
        self.matrix, landing = as_array(self._space[: len(senders)]), self._landing[: len(senders)]
        self._staged = landing if landing.device != self._space.device else None
        rows = landing.view(len(senders), self._slot.shape.numel()).view(torch.uint8)
        self._rows = {m: row.numpy().data if self._through_host else row for m, row in zip(senders, rows, strict=True)}

    def fill(self, payloads: Mapping[int, Payload]) -> None:
        """The rows of other senders hold anything afterwards."""
        rows, span = self._rows, self._slot.span
        for sender, payload in payloads.items():
            rows[sender][:] = payload[span]
        if self._staged is not None:
            self.matrix.copy_(self._staged)


def _on_host(tensor: Tensor) -> Tensor:
    return tensor if tensor.is_cpu else torch.zeros(tensor.shape, dtype=tensor.dtype, pin_memory=True)
