"""Putting the Markdown under `text/` together for a workspace or for a host."""

import re
from importlib import resources
from string import Template

from okf_harness_core.documents.yaml12 import load_yaml
from okf_harness_core.documents.yaml_nodes import YamlError
from okf_harness_core.guidance.clients import SKILL_NAME, Client
from okf_harness_core.version import VERSION

SKILL_FILE = "SKILL.md"
BLOCK_START, BLOCK_END = "<!-- OKF Harness: start -->", "<!-- OKF Harness: end -->"

_DAILY = ("check", "ingest", "reconcile", "answer", "graph")
_HOST_ONLY = ("setup", "discovery", "repair")
_DESCRIPTION = (
    "Set up, check, ingest sources into, reconcile, answer from and graph an OKF Harness wiki with "
    "the okfh command. Use for a folder that holds okfh.config.yaml, or when the user wants such a "
    "wiki. Not for ordinary Markdown, repository work or dependency graphs."
)
# These three need no workspace, or must work when the launcher does not.
_WORKSPACE_COMMAND = re.compile(r"^( *)okfh (?!init|launch|doctor)", re.MULTILINE)


def root_block(wiki_root: str, raw_sources: str) -> str:
    """The span kept in AGENTS.md and CLAUDE.md: the same in both, as one may link to the other."""
    body = Template(_text("root-block")).substitute(wiki_root=wiki_root, raw_sources=raw_sources)
    return f"{BLOCK_START}\n{body}{BLOCK_END}"


def workspace_skill() -> dict[str, str]:
    """The skill's files, by their paths inside its folder."""
    return {
        SKILL_FILE: _skill({"entrypoint": "workspace"}, _text("entry-workspace"), _text("rules")),
        **{f"references/{name}.md": _alone(_text(name)) for name in ("setup", *_DAILY)},
        # Two workflows share a file, since other implementations expect just these names.
        "references/check.md": _alone(f"{_text('check')}\n{_text('keep')}"),
    }


def host_skill(client: Client) -> dict[str, str]:
    """A host skill may be all that an agent gets, so it holds the daily workflows in full."""
    entry = [_text(name) for name in ("entry-host", "rules", *_DAILY, "keep")]
    extras = {name: _text(f"host-{name}") for name in _HOST_ONLY}
    if client.portable:
        metadata = {"entrypoint": "host", "distribution": "portable"}
        files = {SKILL_FILE: _skill(metadata, *entry, *extras.values())}
        links = {name: f"[{name}](#{name})" for name in _HOST_ONLY}
    else:
        files = {SKILL_FILE: _skill({"entrypoint": "host", "agent": client.name}, *entry)}
        files |= {f"references/{name}.md": _alone(text) for name, text in extras.items()}
        links = {name: f"`references/{name}.md`" for name in _HOST_ONLY}
    launched = r"\1okfh launch --workspace <workspace> -- "
    return {
        path: _WORKSPACE_COMMAND.sub(launched, Template(text).substitute(links))
        for path, text in files.items()
    }


def skill_metadata(content: bytes) -> dict[str, str]:
    """A skill's `okf-harness-*` metadata without the prefix, however the file was saved."""
    frontmatter = re.match(r"---\n(.*?\n)---$", _plain(content), re.DOTALL | re.MULTILINE)
    try:
        fields = load_yaml(frontmatter[1]) if frontmatter else None
    except YamlError:
        return {}
    metadata = fields.get("metadata") if isinstance(fields, dict) else None
    if not isinstance(metadata, dict):
        return {}
    return {
        str(key).removeprefix(f"{SKILL_NAME}-"): "true" if value is True else str(value)
        for key, value in metadata.items()
        if str(key).startswith(f"{SKILL_NAME}-")
    }


def is_managed(content: bytes) -> bool:
    return skill_metadata(content).get("managed") == "true"


def same_text(content: bytes, text: str) -> bool:
    """Whether a file says `text`, whatever Git or an editor did to its line endings."""
    return _plain(content) == text


def _plain(content: bytes) -> str:
    return content.decode("utf-8-sig", errors="replace").replace("\r\n", "\n")


def _skill(metadata: dict[str, str], *parts: str) -> str:
    metadata = {"version": VERSION, "managed": "true", **metadata}
    frontmatter = [
        "---",
        f"name: {SKILL_NAME}",
        f"description: {_DESCRIPTION}",
        "license: MIT",
        "compatibility: Needs a local shell with okfh and git on PATH.",
        "metadata:",
        *(f'  {SKILL_NAME}-{key}: "{value}"' for key, value in metadata.items()),
        "---\n",
    ]
    return "\n".join([*frontmatter, *parts])


def _alone(section: str) -> str:
    """A section as a file of its own: its `##` heading becomes the title."""
    return section.removeprefix("#")


def _text(name: str) -> str:
    return (resources.files(__package__) / "text" / f"{name}.md").read_text(encoding="utf-8")
