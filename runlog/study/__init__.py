"""Statistics, charts and pages for studies of many runs."""
