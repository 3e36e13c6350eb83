"""Ways to run one plan elsewhere than under `launch`: on several hosts, under torchrun, in containers."""
