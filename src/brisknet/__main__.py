"""`python -m brisknet`."""

from brisknet.cli import main

main(prog_name="brisknet")
