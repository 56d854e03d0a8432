"""The command `completion`."""

import click

from ..suggestions import PROGRAM
from .frame import Call, Reply, command


@command("completion", "completion bash >> ~/.bashrc")
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
def completion(_: Call, shell: str) -> Reply:
    """Print the script that completes these commands in a shell."""
    from click.shell_completion import get_completion_class

    root = click.get_current_context().find_root().command
    completer = get_completion_class(shell)
    assert completer is not None
    script = completer(root, {}, PROGRAM, "_RUFLO_FLYWHEEL_COMPLETE").source()
    return Reply({"script": script}, script.splitlines())
