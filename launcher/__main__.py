"""`python -m launcher`, which is what `torchrun -m launcher` runs."""

from launcher.cli import main

main()
