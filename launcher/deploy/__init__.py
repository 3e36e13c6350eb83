"""Ways to run one plan without a launcher: on several hosts, and in containers."""
