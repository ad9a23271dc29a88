"""The variables that a command sees."""

import re
from collections.abc import Collection, Mapping
from pathlib import Path

_SECRET_NAME = re.compile(
    r"(^|_)(API_?KEYS?|SECRETS?|CREDENTIALS?|PASSPHRASE|(PRIVATE|ACCESS)_KEY|JWT|COOKIE)(_|$)"
    r"|(TOKEN|PASSWORD|PASSWD)(_|\d*$)"
    r"|_(KEYS?|PASS|PWD|PAT|AUTH|AUTHORIZATION|DSN|SECRETKEY|CONNECTION_STRING)$",
    re.IGNORECASE,
)
_INJECTING = ("LD_PRELOAD", "LD_AUDIT", "DYLD_INSERT_LIBRARIES")
_UNREACHABLE = ("SSH_AUTH_SOCK", "SSH_AGENT_PID", "GPG_AGENT_INFO", "DBUS_SESSION_BUS_ADDRESS")
_PROXIES = ("http_proxy", "https_proxy", "all_proxy")
_UNATTENDED = {
    "OMK_CODING_AGENT": "true",
    "TERM": "dumb",
    "PAGER": "cat",
    "GIT_PAGER": "cat",
    "MANPAGER": "cat",
    "EDITOR": "true",
    "VISUAL": "true",
    "GIT_EDITOR": "true",
    "GIT_SEQUENCE_EDITOR": "true",
    "GIT_TERMINAL_PROMPT": "0",
    "SSH_ASKPASS_REQUIRE": "never",
}
# Without the network, npm would try again in silence for over a minute before it says why.
# pip says why only when it tries again.
_FEW_RETRIES = {"npm_config_fetch_retries": "0", "UV_HTTP_RETRIES": "0", "PIP_RETRIES": "1"}
# Not XDG_CACHE_HOME: browsers, models and virtual environments installed there must stay in view.
_CACHES = {
    "UV_CACHE_DIR": "uv",
    "PIP_CACHE_DIR": "pip",
    "npm_config_cache": "npm",
    "npm_package_config_node_gyp_devdir": "node-gyp",
    "YARN_CACHE_FOLDER": "yarn",
    "BUN_INSTALL_CACHE_DIR": "bun",
    "COMPOSER_CACHE_DIR": "composer",
    "GOCACHE": "go-build",
    "GOLANGCI_LINT_CACHE": "golangci-lint",
    "CCACHE_DIR": "ccache",
    "ZIG_GLOBAL_CACHE_DIR": "zig",
    "MPLCONFIGDIR": "matplotlib",
}


def unattended(environ: Mapping[str, str], workspace: Path) -> dict[str, str]:
    """So that nothing waits for a person."""
    return {**environ, **_UNATTENDED, "PWD": str(workspace)}


def without_secrets(
    environ: Mapping[str, str], hidden: Collection[str], passed: Collection[str]
) -> dict[str, str]:
    return {
        name: value
        for name, value in environ.items()
        if name in passed or not (name in hidden or name in _INJECTING or _SECRET_NAME.search(name))
    }


def sandboxed(environ: Mapping[str, str], cache: Path, *, network: bool) -> dict[str, str]:
    """Sends programs to the folders they can write, and away from what they cannot reach."""
    gone = {name.lower() for name in (*_UNREACHABLE, *_CACHES, *(() if network else _PROXIES))}
    # For a node-gyp too old to know the other name. npm warns of this one whenever it is set.
    old_node_gyp = {"npm_config_devdir": str(cache / "node-gyp")}
    return {
        **{name: value for name, value in environ.items() if name.lower() not in gone},
        **{name: str(cache / folder) for name, folder in _CACHES.items()},
        **(old_node_gyp if network else _FEW_RETRIES),
        "UV_LINK_MODE": "copy",  # a hard link cannot cross from the cache's mount
    }
