"""From flags and files to a checked `Experiment`."""
