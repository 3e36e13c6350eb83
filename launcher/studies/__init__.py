"""Studies of many runs: sweeps, the paper's figures, stability and cooperation."""
