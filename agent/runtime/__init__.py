"""An agent's configuration, its round loop, its checkpoints and its journal."""
