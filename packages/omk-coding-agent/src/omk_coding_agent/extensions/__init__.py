"""Users' Python extensions: files, folders and installed packages that have a `setup(omk)`."""

from omk_coding_agent.extensions.entry_points import installed_extensions
from omk_coding_agent.runner.extension import Extension


async def setup(omk: Extension) -> None:
    services = omk.services
    folders = [services.places.agent_dir / "extensions"]
    if services.trusted:
        folders.append(services.places.project_dir / "extensions")
    discovering = not services.options.no_extensions
    folders = [folder for folder in folders if discovering and folder.is_dir()]
    listed = services.settings.extensions if discovering else ()
    installed = installed_extensions(omk.cwd) if discovering else {}
    if folders or listed or installed or services.options.extensions:
        from omk_coding_agent.extensions.discovery import discover
        from omk_coding_agent.extensions.loading import load

        for source in discover(services, installed, folders, listed):
            await load(source, omk)
