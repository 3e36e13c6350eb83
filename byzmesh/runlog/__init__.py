"""Reads a run folder: the average model, its losses, the summary and the report. It never affects training."""
