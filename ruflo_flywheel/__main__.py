"""Runs the command line, as `python -m ruflo_flywheel`."""

from .cli.start import main

if __name__ == "__main__":
    main()
