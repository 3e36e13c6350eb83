"""How messages travel. `base.Transport` is the one interface, and `kinds` says what each transport can do."""
