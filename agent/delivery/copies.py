"""Public copies, and the compressed messages that keep them alike. docs/reference/wire.md has the format.

A copy is a whole payload, of which the compressed fields are the sum of all steps so far, and the others the latest.
"""

import struct
import zlib
from collections.abc import Mapping
from functools import partial
from itertools import dropwhile, pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from agent.transport.wire import Refused
from byzmesh.compressors.codec import Codec, Malformed, Rng, Vector
from byzmesh.core.streams import field_stream

HEAD, NUMBER = struct.Struct("<iI"), struct.Struct("<I")
WHOLE = -2
MOST_STEPS = 64
Version = tuple[int, int]
"""The round of a copy's latest step, and a checksum of all its steps. After a restart, a round alone is ambiguous."""
Change = tuple[Vector, Any, Vector]
"""A field of a copy, some places in it, and what they held."""


class Behind(Exception):
    """A message builds on another version than the copy has."""


class Copy(NamedTuple):
    """A later version takes over the memory of the one before, unless that is the first."""

    version: Version
    data: NDArray[np.uint8]


class CopyFormat:
    """What a sender and its receivers agree on."""

    def __init__(self, codec: Codec, spans: Mapping[str, slice], start: memoryview, seed: int) -> None:
        """`spans` are the compressed fields' places in a payload, by their streams. `start` is the first copy."""
        self._codec, self._spans, self._seed = codec, spans, seed
        self.first = Copy((-1, zlib.crc32(start)), np.asarray(start, np.uint8))
        ends = [0, *(end for span in spans.values() for end in (span.start, span.stop)), len(start)]
        self._rest = np.concatenate([np.arange(*pair) for pair in list(pairwise(ends))[::2]])
        self.room = len(start) - len(self._rest)
        """Steps that take more bytes than this save nothing."""

    def step(self, copy: Copy, payload: memoryview, sender: int, k: int) -> bytes:
        """Q(v − v̂) of every field. Empty if any difference is not finite."""
        parts = [NUMBER.pack(k)]
        for name, span in self._spans.items():
            if not np.isfinite(u := np.frombuffer(payload[span], np.float32) - copy.data[span].view(np.float32)).all():
                return b""
            q = self._codec.encode(u, self._rng(name, sender, k))
            parts += [NUMBER.pack(len(q)), q]
        return b"".join(parts)

    def message(self, base: Version, payload: memoryview, steps: bytes) -> memoryview:
        """With the fields of `payload` that are not compressed."""
        return memoryview(bytearray().join([HEAD.pack(*base), np.frombuffer(payload, np.uint8)[self._rest], steps]))

    def whole(self, copy: Copy) -> memoryview:
        """A message that builds on nothing."""
        return memoryview(bytearray().join([HEAD.pack(WHOLE, copy.version[1]), copy.data.data]))

    def apply(self, copy: Copy, message: memoryview, sender: int, k: int) -> Copy:
        """The copy after round k's message. Raises `Refused` or `Behind`, and then nothing has changed."""
        if len(message) < (at := HEAD.size + len(self._rest)):
            raise Refused("malformed")
        base: Version = HEAD.unpack_from(message)
        if base[0] == WHOLE:
            return Copy((k, base[1]), self._checked(message[HEAD.size :]))
        if at == len(message):
            raise Refused("non-finite")
        if base != copy.version:
            raise Behind
        data, undo = copy.data.copy() if copy is self.first else copy.data, list[Change]()
        try:
            version = self._add(data, base, message[at:], sender, undo)
            if version[0] != k:
                raise Malformed
        except (Malformed, struct.error, Refused) as error:
            for vector, places, before in reversed(undo):
                vector[places] = before
            raise error if isinstance(error, Refused) else Refused("malformed") from None
        data[self._rest] = message[HEAD.size : at]
        return Copy(version, data)

    def _checked(self, whole: memoryview) -> NDArray[np.uint8]:
        if len(data := np.array(whole, np.uint8)) != len(self.first.data):
            raise Refused("malformed")
        if not all(np.isfinite(data[span].view(np.float32)).all() for span in self._spans.values()):
            raise Refused("non-finite")
        return data

    def _add(
        self, data: NDArray[np.uint8], version: Version, steps: memoryview, sender: int, undo: list[Change]
    ) -> Version:
        """In place, so that a sparse step costs only its own entries."""
        for _ in range(MOST_STEPS):
            (k,), at = NUMBER.unpack_from(steps), NUMBER.size
            for name, span in self._spans.items():
                start, vector = at + NUMBER.size, data[span].view(np.float32)
                if k <= version[0] or (at := start + NUMBER.unpack_from(steps, at)[0]) > len(steps):
                    raise Malformed
                places, values = self._codec.decode(steps[start:at], self._rng(name, sender, k))
                undo.append((vector, places, before := vector[places].copy()))
                vector[places] = after = before + values
                if not np.isfinite(after).all():
                    raise Refused("non-finite")
            version, steps = (k, zlib.crc32(steps[:at], version[1])), steps[at:]
            if not steps:
                return version
        raise Malformed

    def _rng(self, field: str, sender: int, k: int) -> Rng:
        return partial(field_stream, self._seed, "compress", field, sender, k)


class Publisher:
    """A sender's copy, its latest steps, and which version each receiver holds."""

    def __init__(self, format: CopyFormat, sender: int) -> None:
        self._format, self._sender, self.copy = format, sender, format.first
        self._steps: dict[Version, bytes] = {}
        """By the version that each builds on, oldest first."""
        self._held: dict[int, Version] = {}
        self._held_by_workers: dict[int, Version] = {}
        self._repaired_in: dict[int, int] = {}
        self._messages: dict[Version | None, memoryview] = {}
        self._refusal: memoryview | None = None
        """The message of a round in which the copy could not move."""

    def advance(self, k: int, payload: memoryview) -> memoryview:
        """Move the copy toward this payload. Returns the message for a receiver that has missed nothing."""
        before, step = self.copy.version, self._format.step(self.copy, payload, self._sender, k)
        try:  # as the receivers will, so that all have the same bits
            self.copy = self._format.apply(self.copy, self._format.message(before, payload, step), self._sender, k)
        except Refused:
            self._messages, self._refusal = {}, self._format.message(before, payload, b"")
            return self._refusal
        self._steps[before], self._messages, self._refusal = step, {}, None
        size = sum(map(len, self._steps.values()))
        while size > self._format.room or len(self._steps) > MOST_STEPS:
            size -= len(self._steps.pop(next(iter(self._steps))))
        return self._from(before)

    @property
    def has_moved(self) -> bool:
        """False if the latest payload was not finite, so that every receiver refuses the message."""
        return self._refusal is None

    def restart(self, k: int, payload: memoryview) -> None:
        """After round k the copy is this, and builds on nothing."""
        self.copy, self._steps = Copy((k, zlib.crc32(payload)), np.array(payload, np.uint8)), {}

    def message(self, to: int, arrives: bool, whole: bool = False) -> memoryview:
        """The steps that this receiver lacks, or the whole copy if that is less or asked for."""
        if self._refusal is not None:
            return self._refusal
        message = self._from((WHOLE, 0) if whole else self._held.get(to, self._format.first.version))
        if arrives:
            self._held[to] = self.copy.version
        return message

    def message_to_worker(self, rank: int) -> memoryview:
        """The steps that another worker lacks. It keeps one copy for all its agents, and nothing to it is lost."""
        message = self._from(self._held_by_workers.get(rank, self._format.first.version))
        self._held_by_workers[rank] = self.copy.version
        return message

    def grant(self, to: int, refused_in: int, content: bytes, k: int) -> None:
        """Believe, in round k, a receiver's word on its version, unless a repair was on its way when it asked."""
        if refused_in >= self._repaired_in.get(to, -1):
            self._held[to], self._repaired_in[to] = HEAD.unpack(content), k

    def state(self) -> dict[str, Any]:
        """What a checkpoint must hold."""
        steps = {version: np.frombuffer(step, np.uint8) for version, step in self._steps.items()}
        return {"copy": tuple(self.copy), "steps": steps, "held": self._held}

    def restore(self, state: dict[str, Any]) -> None:
        """Take over a `state()`."""
        self.copy, self._held = Copy(*state["copy"]), state["held"]
        self._steps = {version: step.tobytes() for version, step in state["steps"].items()}

    def _from(self, base: Version) -> memoryview:
        key = base if base in self._steps else None
        if key in self._messages:
            return self._messages[key]
        if key is None:
            message = self._format.whole(self.copy)
        else:
            steps = b"".join(self._steps[version] for version in dropwhile(base.__ne__, self._steps))
            message = self._format.message(base, self.copy.data.data, steps)
        self._messages[key] = message
        return message
