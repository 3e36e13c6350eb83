"""What each transport can do. Other code asks for a capability here, and never tests a transport's name."""

from dataclasses import dataclass


@dataclass(frozen=True)
class TransportKind:
    """The capabilities of a value of `--transport`."""

    in_process: bool = False
    """All agents share one process."""
    fault_tolerant: bool = False
    """Agents start and die on their own, and it carries protocol faults."""
    secure: bool = False
    """Links have secrets, and can be encrypted."""
    delays: bool = False
    """It applies a link's delay, jitter and rate in real time, and not only its loss."""
    ranked: bool = False
    """Its processes are workers: the ranks of a torch.distributed group, each with one agent or several."""
    gpu_per_rank: bool = False
    """Payloads go from GPU to GPU, and no two ranks may share one."""


TRANSPORTS = {
    "zmq": TransportKind(fault_tolerant=True, secure=True, delays=True),
    "gloo": TransportKind(ranked=True),
    "nccl": TransportKind(ranked=True, gpu_per_rank=True),
    "inproc": TransportKind(in_process=True),
}
