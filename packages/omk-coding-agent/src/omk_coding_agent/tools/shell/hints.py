"""Tells the model when the sandbox is the likely cause of a failure, and how to ask for more.

The kernel does not report a denial, so this goes by what programs print. It only ever adds a note.
"""

import re

from omk_coding_agent.sandbox.backends import NO_BACKEND, Backend
from omk_coding_agent.sandbox.policy import Access
from omk_coding_agent.tools.shell.read_only import is_read_only

_LOOKED_AT = 8000
_UNWRITABLE = r"read-only file system|\bEROFS\b|device or resource busy|\bEBUSY\b|readonly database"
_FORBIDDEN = r"permission denied|operation not permitted|\bEACCES\b|\bEPERM\b"
_GIT_CONFIG = r"(could not|unable to) (write|lock|commit|set)[^\n]{0,80}config"
_NO_NETWORK = (
    r"network is unreachable|could(n't| not) resolve|name resolution|name or service not known"
    r"|\bE(NETUNREACH|AI_AGAIN|NOTFOUND)\b|dns error|no such host|nodename nor servname"
    r"|failed to (fetch|download|establish a new connection)|unknownhostexception"
)
_REFUSED = r"connection refused|\bECONNREFUSED\b|could(n't| not) connect|failed to connect"
_HOST_ONLY = (
    r"docker daemon|docker\.sock|authentication agent|\(publickey|host key verification"
    r"|failed to sign|no new privileges|could not read username|unable to locate credentials"
    r"|\.s\.PGSQL|connect to bus|/\.(ssh|aws|gnupg|kube)/"
)

_READ_ONLY = (
    "It ran read-only, so it changed nothing. If it needs to write, run it again with "
    "readOnly: false."
)
_ASK_TO_WRITE = (
    "The sandbox allows writes only in the working folder and $TMPDIR, and none to .git/hooks, "
    ".git/config or .omk. To ask the user for another path, run it again with write: [path]."
)
_OUT_OF_SCOPE = (
    "Commands can write only in your write scope and $TMPDIR. A single file in the scope cannot be "
    "created, replaced or removed by a command: use the write and edit tools."
)
_ASK_FOR_GIT_CONFIG = (
    "The sandbox protects git's configuration. Use `git -c name=value ...`, or run it again "
    "with gitConfig: true to ask the user."
)
_ASK_FOR_NETWORK = "The sandbox has no network. To ask the user, run it again with network: true."
_ASK_FOR_PORT = (
    "The sandbox has a localhost of its own and no other network. To ask the user for a service "
    "on the host, run it again with ports: [number]; for any other, with network: true."
)
_OTHER_LOCALHOST = (
    "With the network, localhost is the host's: servers started without it are not there."
)
_ASK_TO_LEAVE = (
    "The sandbox hides credentials and the host's sockets, and allows no sudo. If they are "
    "needed, run it again with unsandboxed: true to ask the user."
)

_WIDER = {
    _ASK_TO_LEAVE: (Access(unsandboxed=True), "outside the sandbox"),
    _ASK_TO_WRITE: (Access(unsandboxed=True), "outside the sandbox"),
    _ASK_FOR_NETWORK: (Access(network=True), "with the network"),
    _ASK_FOR_PORT: (Access(network=True), "with the network and your machine's localhost"),
    _ASK_FOR_GIT_CONFIG: (Access(git_config=True), "with git's configuration writable"),
}


def second_try(explanation: str) -> tuple[Access | None, str]:
    """A user who types a command has no argument to pass, and asks by typing it again."""
    for hint, (access, how) in _WIDER.items():
        if hint in explanation:
            return access, f"The sandbox may be the cause. Enter it again to run it {how}."
    return None, explanation


def explain(
    command: str, output: str, exit_code: int | None, access: Access, backend: Backend
) -> str:
    # A known reader that succeeded has at most shown a file with these words in it.
    if backend == NO_BACKEND or (exit_code == 0 and is_read_only(command)):
        return ""
    end = output[-_LOOKED_AT:]

    def says(pattern: str) -> bool:
        return re.search(pattern, end, re.IGNORECASE) is not None

    unwritable = says(_UNWRITABLE) or (not backend.namespaces and says(_FORBIDDEN))
    hints = []
    if access.read_only:
        if unwritable or (exit_code and not is_read_only(command)):
            hints.append(_READ_ONLY)
    elif unwritable and access.scope:
        hints.append(_OUT_OF_SCOPE)
    elif says(_GIT_CONFIG) and not access.git_config:
        hints.append(_ASK_FOR_GIT_CONFIG)
    elif unwritable:
        hints.append(_ASK_TO_WRITE)
    if says(_HOST_ONLY) and exit_code != 0:
        hints.append(_ASK_TO_LEAVE)
    if not access.network and says(_NO_NETWORK):
        hints.append(_ASK_FOR_NETWORK)
    elif backend.namespaces and says(_REFUSED):
        hints.append(_OTHER_LOCALHOST if access.network else _ASK_FOR_PORT)
    return " ".join(hints)
