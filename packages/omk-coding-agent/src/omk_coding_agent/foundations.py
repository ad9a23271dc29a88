"""The composition root's first half: trust, settings, and the services built from them."""

import os
from contextlib import AsyncExitStack
from pathlib import Path

import anyio

from omk_agent_core.models import Provider
from omk_agent_core.providers.http import HttpProvider
from omk_agent_core.providers.retry import RetryPolicy
from omk_agent_core.tools import Tool
from omk_coding_agent.bounds import Bounds
from omk_coding_agent.permissions import Permissions
from omk_coding_agent.redactor import Redactor, secret_values
from omk_coding_agent.runner.services import Services
from omk_coding_agent.runner.ui import Ui
from omk_coding_agent.sessions.store import SessionStore
from omk_coding_agent.settings.files import ConfigError
from omk_coding_agent.settings.loading import load_settings
from omk_coding_agent.settings.models import Models
from omk_coding_agent.settings.options import Options
from omk_coding_agent.settings.places import Places
from omk_coding_agent.settings.saved_rules import SavedRules
from omk_coding_agent.settings.schema import Settings
from omk_coding_agent.settings.trust import ProjectTrust
from omk_coding_agent.storage import temp_folder
from omk_coding_agent.tools.files import SeenFiles, file_tools
from omk_coding_agent.tools.shell import Shell
from omk_coding_agent.tools.todo import todo_tool
from omk_coding_agent.tools.web_fetch import web_fetch_tool


async def build_services(
    options: Options, ui: Ui, provider: Provider | None, cleanup: AsyncExitStack
) -> Services:
    places, trusted, settings = await load_configuration(options, ui)
    redactor = Redactor(secret_values(os.environ))
    models = Models(places.agent_dir, redactor)
    saved_rules = SavedRules(places)
    temp_dir = cleanup.enter_context(temp_folder(places.agent_dir))
    try:
        permissions = Permissions(
            (*settings.permissions.allow, *saved_rules.load()),
            settings.permissions.deny,
            approver=ui.approve if ui.interactive else None,
            save=saved_rules.add,
        )
        bounds = Bounds(places.cwd, places.agent_dir, temp_dir, permissions)
        shell = _shell(options, places, settings, bounds, models)
    except ValueError as error:
        raise ConfigError(str(error)) from None
    if provider is None:
        provider = http_provider(settings)
        cleanup.push_async_callback(_close, provider)
    cleanup.push_async_callback(_close, shell)
    return Services(
        options=options,
        places=places,
        trusted=trusted,
        settings=settings,
        models=models,
        provider=provider,
        sessions=session_store(options, places, settings),
        permissions=permissions,
        bounds=bounds,
        seen_files=SeenFiles(),
        shell=shell,
        redactor=redactor,
        ui=ui,
    )


async def load_configuration(options: Options, ui: Ui) -> tuple[Places, bool, Settings]:
    """The folders, whether the project is trusted, and the settings that follow from that."""
    places = Places.find(options.cwd, options.agent_dir)
    if not places.cwd.is_dir():
        raise ConfigError(f"The working folder {places.cwd} does not exist.")
    trusted = await _decide_trust(options, places, ui)
    return places, trusted, load_settings(places, trusted=trusted, overrides=options.settings)


def session_store(options: Options, places: Places, settings: Settings) -> SessionStore:
    folder = Path(settings.session_dir) if settings.session_dir else None
    return SessionStore(
        places.sessions_dir, places.cwd, folder=folder, persist=not options.no_session
    )


async def _decide_trust(options: Options, places: Places, ui: Ui) -> bool:
    given = {"1": True, "0": False}.get(os.environ.get("OMK_TRUST_PROJECT", ""))
    if (given := given if options.trust_project is None else options.trust_project) is not None:
        return given
    trust = ProjectTrust(places)
    state = trust.state()
    if state not in ("unknown", "changed"):
        return state == "trusted"
    default = load_settings(places, trusted=False).default_project_trust
    if default != "ask":
        return default == "always"
    names = ", ".join(os.path.relpath(path, places.cwd) for path in trust.resources())
    why = "have changed since you trusted them" if state == "changed" else "are not trusted yet"
    situation = f"This folder's settings and resources ({names}) {why}."
    if not ui.asks_for_trust:
        ui.notify(f"{situation} They are ignored: review them, then run omk trust.", "warning")
        return False
    choice = await ui.select(
        f"{situation} They can run code as you.", ("Not now", "Trust", "Never")
    )
    if choice in ("Trust", "Never"):
        trust.record(choice == "Trust")
    return choice == "Trust"


def builtin_tools(services: Services) -> list[Tool]:
    images = services.settings.images
    files = file_tools(
        services.bounds,
        auto_resize_images=images.auto_resize,
        block_images=images.block_images,
        seen=services.seen_files,
        locate=services.shell.locate,
    )
    return [*files, *services.shell.tools(), todo_tool(), web_fetch_tool(services.permissions)]


def http_provider(settings: Settings) -> HttpProvider:
    retry = settings.retry.provider
    return HttpProvider(
        idle_timeout_ms=settings.http_idle_timeout_ms,
        timeout_ms=retry.timeout_ms,
        retry=RetryPolicy(retry.max_retries, max_retry_after_ms=retry.max_retry_delay_ms),
        cache_retention="long" if os.environ.get("OMK_CACHE_RETENTION") == "long" else "short",
    )


def _shell(
    options: Options, places: Places, settings: Settings, bounds: Bounds, models: Models
) -> Shell:
    return Shell(
        bounds,
        state_dir=places.state_dir / "sandbox",
        mode=os.environ.get("OMK_BASH_SANDBOX"),
        backend=os.environ.get("OMK_SANDBOX_BACKEND"),
        shell_path=settings.shell_path,
        command_prefix=settings.shell_command_prefix,
        assume_yes=os.environ.get("OMK_COMMAND_SAFETY_ASSUME_YES") == "1",
        default_timeout=settings.agent.tool_timeouts.get("bash", 300_000) / 1000,
        environ=options.shell_environ,
        hide_env=models.keys.variables(),
        pass_env=settings.shell_pass_env,
    )


async def _close(resource: Shell | Provider) -> None:
    with anyio.CancelScope(shield=True):
        await resource.aclose()
