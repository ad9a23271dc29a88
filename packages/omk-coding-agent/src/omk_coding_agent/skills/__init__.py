"""Skills and prompt templates: Markdown files that become commands and entries of the prompt."""

import os
from collections.abc import Sequence
from pathlib import Path

from omk_coding_agent.runner.extension import Extension
from omk_coding_agent.runner.hook_events import ResourcesDiscover, SessionStart


def setup(omk: Extension) -> None:
    services = omk.services
    places, options, settings = services.places, services.options, services.settings

    # Not earlier: extensions add paths, and every other command has taken its name by now.
    @omk.on(SessionStart)
    async def load(start: SessionStart) -> None:
        if start.reason != "startup":
            return
        added = await omk.runtime.hooks.run(ResourcesDiscover())
        skills = [places.agent_dir / "skills", Path.home() / ".agents" / "skills"]
        prompts = [places.agent_dir / "prompts"]
        if services.trusted:
            skills.append(places.project_dir / "skills")
            skills += [folder / ".agents" / "skills" for folder in places.repository_folders()]
            prompts.append(places.project_dir / "prompts")

        found, listed = ([], ()) if options.no_skills else (_existing(skills), settings.skills)
        if found or listed or options.skills or added.skill_paths or settings.default_active_skills:
            from omk_coding_agent.skills.skills import offer_skills

            offer_skills(omk, options.skills, found, listed, added.skill_paths)

        named = options.prompt_templates
        off = options.no_prompt_templates
        found, listed = ([], ()) if off else (_existing(prompts), settings.prompts)
        if found or listed or named or added.prompt_paths:
            from omk_coding_agent.skills.templates import offer_templates

            offer_templates(omk, named, found, listed, added.prompt_paths)


def _existing(folders: Sequence[Path]) -> list[Path]:
    return [folder for folder in folders if os.path.isdir(folder)]
