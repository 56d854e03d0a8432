"""The program's entry point, which starts a plain `exec -- COMMAND` before anything is imported."""

import gc
import os
import sys

_INTERRUPTED = 130


def main() -> None:
    """Run the command line. Ctrl-C ends it in silence, whatever it interrupts."""
    sys.unraisablehook = _unraisable
    gc.set_threshold(200_000)  # Most of a command's time is imports, which leave no garbage.
    try:
        _start()
    except (KeyboardInterrupt, Exception) as error:
        if not _is_ctrl_c(error):
            raise
        sys.exit(_INTERRUPTED)


def _is_ctrl_c(error: BaseException | None) -> bool:
    """Look for the interrupt behind an error, since an import may wrap it in another."""
    while error and not isinstance(error, KeyboardInterrupt):
        error = error.__cause__ or error.__context__
    return error is not None


def _unraisable(unraisable: "sys.UnraisableHookArgs") -> None:
    """Exit on an interrupt that came during a finaliser. Python would print it, and go on."""
    if _is_ctrl_c(unraisable.exc_value):
        os._exit(_INTERRUPTED)
    sys.__unraisablehook__(unraisable)


def _start() -> None:
    words = sys.argv[3:]
    if sys.argv[1:3] == ["exec", "--"] and words and words[0]:
        from ..ruflo.launch import become, hook_settings

        try:  # noqa: SIM105 - importing contextlib would slow every ruflo command
            become(words, os.environ | hook_settings(os.environ))
        except OSError:
            pass  # The whole command line meets the same error below, and explains it.
    from .main import main as run_command_line

    run_command_line()
