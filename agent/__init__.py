"""One running agent: `runtime` plays its rounds, and `transport` moves its messages."""
