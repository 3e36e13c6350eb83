"""An agent that runs a user's own training script, and plays a round whenever that has taken its steps."""
