"""Plots and pages, for one run and for studies of many."""
