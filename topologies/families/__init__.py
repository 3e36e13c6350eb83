"""Graph families. Each file holds one function of the same name: `family(agents, rng, *, options)`."""
