"""Running agents: `runtime` plays their rounds, `delivery` brings each its messages, and `transport` moves bytes."""
