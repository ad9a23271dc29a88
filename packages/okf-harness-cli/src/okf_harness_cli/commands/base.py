"""What all commands share: `--json`, finding the workspace, and ending in an envelope."""

import functools
from collections.abc import Callable
from typing import Any, TypeAlias

import click

from okf_harness_cli.envelope import Envelope, Outcome
from okf_harness_cli.terminal import ProgressLine
from okf_harness_core.errors import OkfError
from okf_harness_core.workspace import Workspace

Handler: TypeAlias = Callable[..., Outcome]

json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON envelope.")
workspace_option = click.option(
    "--workspace", metavar="PATH", help="The workspace. Default: the nearest at or above here."
)
dry_run_option = click.option("--dry-run", is_flag=True, help="Report, and write nothing.")
offset_option = click.option("--offset", type=click.IntRange(0), default=0, help="Where to start.")
limit_option = click.option(
    "--limit", type=click.IntRange(1), help="How many characters. Default 12,000, at most 100,000."
)


class Actions(click.Group):
    """A command with actions, whose flags may come before the action as well as after it."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if args and args[0].startswith("-"):
            actions = [i for i, word in enumerate(args) if word in self.commands]
            # In `--workspace list add`, the first word that names an action is a flag's value.
            values = ("--workspace", "--note", "--agents", "--revises", "--judgment")
            if at := next((i for i in actions if args[i - 1] not in values), None):
                args = [args[at], *args[:at], *args[at + 1 :]]
        if (not args or args[0].startswith("-")) and not {"-h", "--help"} & set(args):
            raise click.MissingParameter(
                f"Choose from {', '.join(self.commands)}.", ctx, param_type="action"
            )
        return super().parse_args(ctx, args)


def enveloped(handler: Handler) -> Callable[..., int]:
    """Run a handler, which gets the `Envelope` first, and print its outcome or its error."""

    @json_option
    @functools.wraps(handler)
    def callback(as_json: bool, **arguments: Any) -> int:
        name = click.get_current_context().command_path.partition(" ")[2]
        envelope = Envelope(name, as_json, workspace=None)
        try:
            outcome = handler(envelope, **arguments)
        except OkfError as error:
            return envelope.fail(error)
        return envelope.finish(outcome)

    return callback


def in_workspace(handler: Handler) -> Callable[..., int]:
    """As `enveloped`, for a handler that gets the `Workspace` first."""

    @workspace_option
    @functools.wraps(handler)
    def located(envelope: Envelope, workspace: str | None, **arguments: Any) -> Outcome:
        return _run(handler, envelope, workspace, None, arguments)

    return enveloped(located)


def in_workspace_or_folder(handler: Handler) -> Callable[..., int]:
    """As `in_workspace`, for a command that needs only pages."""

    @workspace_option
    @click.option("--folder", metavar="PATH", help="A bare folder of pages, not a workspace.")
    @functools.wraps(handler)
    def located(
        envelope: Envelope, workspace: str | None, folder: str | None, **arguments: Any
    ) -> Outcome:
        return _run(handler, envelope, workspace, folder, arguments)

    return enveloped(located)


def _run(
    handler: Handler,
    envelope: Envelope,
    workspace: str | None,
    folder: str | None,
    arguments: dict[str, Any],
) -> Outcome:
    with ProgressLine() as progress:
        if folder is not None:
            from okf_harness_core.folder import Folder

            if workspace is not None:
                raise click.UsageError("Give --workspace or --folder, not both.")
            found: Workspace = Folder(folder, progress=progress)
        elif workspace is None:
            found = Workspace.find(progress=progress)
        else:
            found = Workspace(workspace, progress=progress)
        envelope.workspace = found.root
        return handler(found, **arguments)
