"""A user's own components: from a file, from an object in a script or notebook, or from an entry point."""
