"""A policy as a profile for macOS's `sandbox-exec`. In a profile, the last matching rule wins."""

from pathlib import Path

from omk_coding_agent.sandbox.policy import Policy

_BASE = """(version 1)
(allow default)
(deny file-write* appleevent-send lsopen job-creation network*)
(allow file-write* (literal "/dev/null") (literal "/dev/zero") (literal "/dev/ptmx")
  (literal "/dev/dtracehelper") (subpath "/dev/fd") (regex #"^/dev/ttys[0-9]+$"))
(allow network-bind network-inbound (local ip "localhost:*"))
(allow network-outbound (remote ip "localhost:*"))"""
_NETWORK = """(allow network-bind network-inbound (local ip))
(allow network-outbound (remote ip) (literal "/private/var/run/mDNSResponder"))"""


def seatbelt_options(policy: Policy) -> list[str]:
    """Paths travel as parameters, so none can be read as part of the profile."""
    rules = [(path, "allow file-read*") for path in policy.visible]
    rules += [(path, "allow file-read* file-write* network*") for path in policy.writable]
    rules += [(path, "deny file-write*") for path in policy.protected]
    rules += [(path, "deny file-read-data file-write*") for path in policy.hidden]
    rules.sort(key=lambda rule: len(rule[0].parts))
    parameters: dict[Path, str] = {}

    def name(path: Path) -> str:
        return f'(param "{parameters.setdefault(path, f"P{len(parameters)}")}")'

    lines = [_BASE, _NETWORK if policy.network else ""]
    lines += [f"({rule} (subpath {name(path)}))" for path, rule in rules]
    parents = {folder for path in (*policy.protected, *policy.hidden) for folder in path.parents}
    lines += [f"(deny file-write-unlink (literal {name(path)}))" for path in sorted(parents)]
    return ["-p", "\n".join(lines), *(f"-D{key}={path}" for path, key in parameters.items())]
