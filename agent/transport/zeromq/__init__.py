"""ZeroMQ over TCP: one listening PULL socket per agent, and one PUSH socket per outgoing link."""


def tcp(host: str, port: int | None) -> str:
    """An address as ZeroMQ spells it."""
    return f"tcp://[{host}]:{port}" if ":" in host else f"tcp://{host}:{port}"
