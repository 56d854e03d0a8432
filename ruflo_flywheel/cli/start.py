"""The program's entry point, which starts a plain `exec -- COMMAND` before anything is imported."""

import os
import sys


def main() -> None:
    """Run the command line."""
    words = sys.argv[3:]
    if sys.argv[1:3] == ["exec", "--"] and words and words[0]:
        from ..ruflo.launch import become, hook_settings

        try:  # noqa: SIM105 - importing contextlib would slow every ruflo command
            become(words, os.environ | hook_settings(os.environ))
        except OSError:
            pass  # The whole command line meets the same error below, and explains it.
    from .main import main as run_command_line

    run_command_line()
