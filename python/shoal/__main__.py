"""`python -m shoal` is the command."""

from _shoal_command import main

main()
