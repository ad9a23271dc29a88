"""`omk completion`."""

import click
from click.shell_completion import get_completion_class


@click.command("completion")
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
def command(shell: str) -> None:
    """Print a shell's completion script.

    \b
    In ~/.bashrc or ~/.zshrc:  eval "$(omk completion bash)"
    In config.fish:            omk completion fish | source
    """
    completion = get_completion_class(shell)
    assert completion
    click.echo(completion(command, {}, "omk", "_OMK_COMPLETE").source())
