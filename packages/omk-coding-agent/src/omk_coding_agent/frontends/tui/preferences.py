"""The terminal's own settings, and `/settings`."""

from collections.abc import Sequence
from functools import reduce
from typing import Literal, NamedTuple, TypeAlias, get_args

from omk_agent_core.models import ThinkingLevel
from omk_agent_core.records import JsonObject, Record
from omk_coding_agent.frontends.tui.dialogs import Picker
from omk_coding_agent.frontends.tui.rows import Choice
from omk_coding_agent.frontends.tui.sound import Notifications
from omk_coding_agent.frontends.tui.text import from_home
from omk_coding_agent.frontends.tui.ui import TerminalUi
from omk_coding_agent.runner.ports.compactor import Compactor
from omk_coding_agent.runner.runtime import Runtime
from omk_coding_agent.settings.files import convert
from omk_coding_agent.settings.schema import QueueMode

TreeFilter: TypeAlias = Literal["default", "no-tools", "user-only", "labeled-only", "all"]
_DoubleEscape: TypeAlias = Literal["tree", "fork", "none"]


class TerminalSettings(Record, frozen=True):
    hide_thinking_block: bool = False
    quiet_startup: bool = False
    double_escape_action: _DoubleEscape = "tree"
    tree_filter_mode: TreeFilter = "default"
    notifications: Notifications = Notifications()


class _Setting(NamedTuple):
    label: str
    values: Sequence[object]
    """The default comes first."""


_ON, _OFF = (True, False), (False, True)
_LEVELS = [*get_args(ThinkingLevel), "auto"]
_SETTINGS = {
    "compaction.enabled": _Setting("Compact when the context fills", _ON),
    "retry.enabled": _Setting("Retry failed requests", _ON),
    "steeringMode": _Setting("Deliver steering messages", get_args(QueueMode)),
    "followUpMode": _Setting("Deliver follow-ups", get_args(QueueMode)),
    "defaultThinkingLevel": _Setting("Thinking level at start", _LEVELS[3:] + _LEVELS[:3]),
    "hideThinkingBlock": _Setting("Hide thinking as it streams", _OFF),
    "notifications.completionSound.enabled": _Setting("Sound when a prompt ends", _ON),
    "doubleEscapeAction": _Setting("Escape twice opens", get_args(_DoubleEscape)),
    "treeFilterMode": _Setting("The tree shows", get_args(TreeFilter)),
    "quietStartup": _Setting("Start without a greeting", _OFF),
    "images.autoResize": _Setting("Shrink large images (after /reload)", _ON),
    "images.blockImages": _Setting("Send no images (after /reload)", _OFF),
}


def terminal_settings(runtime: Runtime) -> TerminalSettings:
    return convert(runtime.services.settings.merged, TerminalSettings, "settings.json")


async def edit_settings(runtime: Runtime, ui: TerminalUi) -> None:
    def value(key: str) -> object:
        found = reduce(lambda at, name: at.get(name, {}), key.split("."), services.settings.merged)
        return _SETTINGS[key].values[0] if found == {} else found

    def choices() -> list[Choice]:
        words: dict[object, str] = {True: "yes", False: "no"}
        return [
            Choice(key, setting.label, words.get(value(key), str(value(key))))
            for key, setting in _SETTINGS.items()
        ]

    services, key, query = runtime.services, None, ""
    title = f"Settings, saved in {from_home(services.places.agent_dir / 'settings.json')}"
    while True:
        picker = Picker(ui.screen, title, choices())
        picker.buffer.insert_text(query)
        picker.offer(choices(), key)
        picker.on("enter", picker.confirm, "change")
        picker.on("escape", picker.close, "close")
        if not (key := await ui.ask(picker)):
            return
        values, query = _SETTINGS[key].values, picker.buffer.text
        chosen = values[(values.index(value(key)) + 1) % len(values)]
        *sections, name = key.split(".")
        change: JsonObject = {name: chosen}
        for section in reversed(sections):
            change = {section: change}
        services.save_settings(change)
        _apply(runtime, compacts=value("compaction.enabled") is True)


def _apply(runtime: Runtime, *, compacts: bool) -> None:
    """To the parts that read their setting only at the start."""
    settings, agent = runtime.services.settings, runtime.conversation.agent
    runtime.auto_retry = settings.retry.enabled
    agent.steering.mode, agent.follow_ups.mode = settings.steering_mode, settings.follow_up_mode
    if compactor := runtime.ports.get(Compactor):
        compactor.automatic = compacts
