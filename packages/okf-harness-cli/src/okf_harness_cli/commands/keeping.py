"""Keeping a wiki: import, mv, links and mcp."""

import click

from okf_harness_cli.commands.base import (
    dry_run_option,
    in_workspace,
    in_workspace_or_folder,
    workspace_option,
)
from okf_harness_cli.envelope import Envelope, Outcome
from okf_harness_cli.text import keeping as text
from okf_harness_core.errors import OkfError
from okf_harness_core.workspace import Workspace


def _hints(dry_run: bool) -> list[str]:
    return ["Run it again without --dry-run." if dry_run else "Check the result: okfh check"]


@click.command("import")
@in_workspace
@click.argument("folder")
@click.option(
    "--into", metavar="FOLDER", help="Where in the wiki; . is its root. Default: FOLDER's name."
)
@dry_run_option
def import_(workspace: Workspace, folder: str, into: str | None, dry_run: bool) -> Outcome:
    """Copy in a vault, a docs folder or an OKF bundle.

    Pages get the frontmatter that they lack, and wikilinks become standard links. FOLDER is only
    read, and no file of the wiki is replaced.
    """
    done = workspace.import_folder(folder, into=into, dry_run=dry_run)
    return Outcome(done, text.imported(done), _hints(dry_run))


@click.command()
@in_workspace
@click.argument("source")
@click.argument("target")
@dry_run_option
def mv(workspace: Workspace, source: str, target: str, dry_run: bool) -> Outcome:
    """Rename a page, a file or a folder, and mend every link.

    Both are named from the wiki's root: okfh mv topics/ferry projects/island-ferry
    """
    done = workspace.move(source, target, dry_run=dry_run)
    return Outcome(done, text.moved(done), _hints(dry_run))


@click.command()
@in_workspace_or_folder
@click.argument("target")
@click.option("--include-sealed", is_flag=True, help="Show the links of withheld pages too.")
def links(workspace: Workspace, target: str, include_sealed: bool) -> Outcome:
    """List a page's links and backlinks."""
    reply = workspace.links(target, include_sealed=include_sealed)
    return Outcome(reply.data, text.links(reply.data), warnings=reply.warnings)


@click.command()
@workspace_option
@click.option("--json", "as_json", is_flag=True, help="Report a failure to start as an envelope.")
def mcp(workspace: str | None, as_json: bool) -> int:
    """Serve the reading commands over MCP, on standard input and output."""
    from importlib.util import find_spec

    try:
        found = Workspace.find() if workspace is None else Workspace(workspace)
        found.config()
        if not find_spec("mcp"):
            hint = "Install okfh again with its mcp extra, as its README says."
            raise OkfError("MCP_SDK_MISSING", "okfh mcp needs the MCP SDK.", hint=hint)
    except OkfError as error:
        return Envelope("mcp", as_json, workspace=None).fail(error)
    from okf_harness_cli.mcp_server import build_server

    build_server(found).run()
    return 0


COMMANDS = (import_, mv, links, mcp)
