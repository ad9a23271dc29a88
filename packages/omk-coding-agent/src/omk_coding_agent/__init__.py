"""The omk coding agent: a command and its SDK."""

__version__ = "0.9.0"

TYPE_CHECKING = False  # `omk --version` imports this module, and does not need `typing`
if TYPE_CHECKING:
    from omk_coding_agent.permissions import Answer as Answer
    from omk_coding_agent.permissions import Ask as Ask
    from omk_coding_agent.runner import hook_events as hook_events
    from omk_coding_agent.runner import navigation as navigation
    from omk_coding_agent.runner.events import Stop as Stop
    from omk_coding_agent.runner.extension import Extension as Extension
    from omk_coding_agent.runner.prompt_result import PromptResult as PromptResult
    from omk_coding_agent.runner.runtime import BusyError as BusyError
    from omk_coding_agent.runner.runtime import Runtime as Runtime
    from omk_coding_agent.runner.ui import Ui as Ui
    from omk_coding_agent.sdk import open_runtime as open_runtime
    from omk_coding_agent.settings.files import ConfigError as ConfigError
    from omk_coding_agent.settings.options import Options as Options
    from omk_coding_agent.storage import StorageError as StorageError
    from omk_coding_agent.tools.shell import ShellResult as ShellResult

_MODULES = {
    "Answer": "permissions",
    "Ask": "permissions",
    "BusyError": "runner.runtime",
    "ConfigError": "settings.files",
    "Extension": "runner.extension",
    "Options": "settings.options",
    "PromptResult": "runner.prompt_result",
    "Runtime": "runner.runtime",
    "ShellResult": "tools.shell",
    "Stop": "runner.events",
    "StorageError": "storage",
    "Ui": "runner.ui",
    "hook_events": "runner",
    "navigation": "runner",
    "open_runtime": "sdk",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(__import__(f"{__name__}.{_MODULES[name]}", fromlist=[name]), name)
