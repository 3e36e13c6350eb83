"""How a table lies in a text file, be it of samples or of edges: its separator, its title and its header."""
