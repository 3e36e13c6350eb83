"""The torch modules that the built-in models are made of."""
