"""Where agents run: in this process, in forks of a server, or as torchrun's ranks."""
