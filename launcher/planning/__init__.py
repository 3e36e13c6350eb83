"""From an experiment to a plan. Everything is drawn and checked here, before anything starts or is written."""
