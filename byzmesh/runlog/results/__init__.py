"""What follows from a run's records: its summary, its tables and statistics over seeds."""
