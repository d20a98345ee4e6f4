"""`headrace completion`."""

from typing import Annotated, Literal

import typer
from typer._completion_shared import get_completion_script

from headrace.cli.completion import VARIABLE
from headrace.cli.output import say

app = typer.Typer(help="Let a shell complete commands, options and names.")


@app.command()
def script(shell: Annotated[Literal["bash", "zsh", "fish"], typer.Argument(help="bash, zsh or fish.")]) -> None:
    """Print the script that a shell is to load when it starts.

    $ eval "$(headrace completion script bash)"
    $ headrace completion script fish > ~/.config/fish/completions/headrace.fish
    """
    text = get_completion_script(prog_name="headrace", complete_var=VARIABLE, shell=shell)
    say(text, shell=shell, script=text)
