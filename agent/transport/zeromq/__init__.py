"""ZeroMQ over TCP: one listening PULL socket per agent, and one PUSH socket per outgoing link."""
