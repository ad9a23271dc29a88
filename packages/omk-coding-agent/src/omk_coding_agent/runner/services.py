"""The foundations that one run stands on, built once by the composition root."""

from msgspec.structs import force_setattr

from omk_agent_core.models import Provider
from omk_agent_core.records import JsonObject, Record
from omk_coding_agent.bounds import Bounds
from omk_coding_agent.permissions import Permissions
from omk_coding_agent.redactor import Redactor
from omk_coding_agent.runner.ui import Ui
from omk_coding_agent.sessions.store import SessionStore
from omk_coding_agent.settings.files import convert, merge, update_json
from omk_coding_agent.settings.models import Models
from omk_coding_agent.settings.options import Options
from omk_coding_agent.settings.places import Places
from omk_coding_agent.settings.schema import Settings
from omk_coding_agent.tools.files import SeenFiles
from omk_coding_agent.tools.shell import Shell


class Services(Record, frozen=True, kw_only=True):
    options: Options
    places: Places
    trusted: bool
    """Whether the project's own settings, extensions, skills and servers may load."""
    settings: Settings
    models: Models
    provider: Provider
    sessions: SessionStore
    permissions: Permissions
    bounds: Bounds
    seen_files: SeenFiles
    shell: Shell
    redactor: Redactor
    ui: Ui

    def save_settings(self, change: JsonObject) -> None:
        """Merge `change` into the user's file, and into `settings` for what reads them from now on.
        The project's file is not read again: it may have changed since it was trusted."""
        update_json(self.places.agent_dir / "settings.json", change)
        merged = merge(self.settings.merged, change)
        force_setattr(self, "settings", convert(merged | {"merged": merged}, Settings, "settings"))
