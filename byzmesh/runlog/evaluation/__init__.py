"""From the agents' snapshots to metrics."""
