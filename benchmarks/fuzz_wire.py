"""Fuzz the decoder: every frame must be refused, or be exactly what an independent parse says.

python benchmarks/fuzz_wire.py [--seconds 600] [--seed 0]
"""

from __future__ import annotations

import argparse
import random
import resource
import time
from collections import Counter

import msgpack
import numpy as np

from agent.transport import wire

RUN, SENDER, SIZE, DUE = "0123456789abcdef", 3, 16, 300
TOKENS = [bytes([first]) + tail for first in range(0xC0, 0xE0) for tail in (b"", b"\0\0", b"\xff" * 4, b"\x01\x7f")]


def mutated(rng: random.Random, corpus: list[bytes]) -> bytes:
    frame = bytearray(rng.choice(corpus))
    for _ in range(rng.randint(1, 4)):
        at = rng.randint(0, min(len(frame), 40))
        piece = rng.choice([b"", rng.randbytes(1), rng.randbytes(9), rng.choice(TOKENS) * rng.choice([1, 1, 30])])
        frame[at : at + rng.choice([0, 1, len(piece), 99])] = piece
    if frame and rng.random() < 0.5:  # a fitting length lets the mutation reach the parser
        frame[0] = (len(frame) - 1 - rng.choice([0, SIZE])) % 256
    return bytes(frame)


def outcome(frame: bytes) -> str:
    try:
        k, kind, payload = wire.decode(memoryview(frame), RUN, SENDER, SIZE, DUE)
    except wire.Refused as refusal:
        return refusal.args[0]
    assert msgpack.unpackb(frame[1 : 1 + frame[0]]) == [wire.VERSION, RUN, SENDER, kind, k]
    assert k >= 0 and payload == frame[1 + frame[0] :] and len(payload) == SIZE * (kind == wire.MESSAGE)
    return "accepted"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    rng, outcomes, model = random.Random(options.seed), Counter(), np.ones(SIZE // 4, np.float32).tobytes()
    corpus = [wire.encode(RUN, SENDER, k, kind, b"" if kind else model) for k in (0, DUE, 2**40) for kind in range(4)]
    deadline = time.monotonic() + options.seconds
    while time.monotonic() < deadline:
        frame = mutated(rng, corpus)
        try:
            outcomes[result := outcome(frame)] += 1
        except BaseException:
            print(f"Failed on {frame.hex()}")
            raise
        if result != "malformed" and len(corpus) < 5000:
            corpus.append(frame)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(f"{outcomes.total():,} frames, no failure, peak RSS {peak:,} KB: {dict(outcomes)}")


if __name__ == "__main__":
    main()
