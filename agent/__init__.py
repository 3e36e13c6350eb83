"""One agent: its bundle, its round and its journal."""
