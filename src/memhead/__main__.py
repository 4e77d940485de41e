"""`python -m memhead` is the `memhead` command."""

from memhead.cli import main

main()
