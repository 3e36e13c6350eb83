"""Step sizes. Each file holds one function of the same name: `schedule(k, rounds) -> factor on lr`."""
