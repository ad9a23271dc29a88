"""Approvals that the user gave for always. They hold for one working folder, and are kept where
neither the repository nor a command can add to them."""

import glob

from omk_coding_agent.permissions import Ask
from omk_coding_agent.settings.files import convert, read_json, update_json
from omk_coding_agent.settings.places import Places
from omk_coding_agent.settings.schema import PermissionRules


class SavedRules:
    def __init__(self, places: Places) -> None:
        self.path = places.state_dir / "permissions.json"

    def load(self) -> tuple[str, ...]:
        return convert(read_json(self.path), PermissionRules, self.path).allow

    def add(self, ask: Ask) -> None:
        # A rule is a glob, and approving `rm *` must not approve every `rm`.
        update_json(
            self.path, {"allow": list(dict.fromkeys([*self.load(), glob.escape(ask.rule)]))}
        )
