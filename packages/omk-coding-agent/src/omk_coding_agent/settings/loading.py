"""Settings from their layers: defaults, the global file, the project's, variables, flags."""

import os
from pathlib import Path

from omk_agent_core.records import JsonObject
from omk_coding_agent.settings.files import convert, merge, read_json
from omk_coding_agent.settings.places import Places
from omk_coding_agent.settings.schema import GLOBAL_ONLY, Settings

_PATH_LISTS = ("extensions", "skills", "prompts")


def load_settings(
    places: Places, *, trusted: bool, overrides: JsonObject | None = None
) -> Settings:
    """`overrides` has the shape of a settings file, and wins over everything else."""
    layers = [_file_layer(places.agent_dir)]
    if trusted:
        project = _file_layer(places.project_dir)
        layers.append({key: project[key] for key in project.keys() - GLOBAL_ONLY})
    if scheduler := os.environ.get("OMK_TOOL_SCHEDULER"):
        layers.append(_checked({"agent": {"toolScheduler": scheduler}}, "OMK_TOOL_SCHEDULER"))
    if folder := os.environ.get("OMK_CODING_AGENT_SESSION_DIR"):
        layers.append(_anchored({"sessionDir": folder}, places.cwd))
    layers.append(_anchored(_checked(overrides or {}, "options"), places.cwd))

    merged: JsonObject = {}
    for layer in layers:
        merged = merge(merged, layer)
    # Rules add up: one --allow, or a project's list, must not lift the user's own denials.
    merged["permissions"] = {
        effect: [rule for layer in layers for rule in layer.get("permissions", {}).get(effect, ())]
        for effect in ("allow", "deny")
    }
    return convert(merged | {"merged": merged}, Settings, "settings")


def _file_layer(folder: Path) -> JsonObject:
    path = folder / "settings.json"
    return _anchored(_checked(read_json(path), path), folder)


def _checked(layer: JsonObject, source: object) -> JsonObject:
    """Each layer is checked alone, so that an error names where the value came from."""
    convert(layer, Settings, source)
    return layer


def _anchored(layer: JsonObject, folder: Path) -> JsonObject:
    """Make the layer's paths absolute, keeping the `!`, `+` and `-` marks of path lists."""

    def absolute(path: str) -> str:
        return os.path.normpath(folder / os.path.expanduser(path))

    def marked(entry: str) -> str:
        return entry[0] + absolute(entry[1:]) if entry[:1] in ("!", "+", "-") else absolute(entry)

    anchored = layer | {key: [marked(e) for e in layer[key]] for key in _PATH_LISTS if key in layer}
    if layer.get("sessionDir"):
        anchored["sessionDir"] = absolute(layer["sessionDir"])
    if "/" in (layer.get("shellPath") or ""):
        anchored["shellPath"] = absolute(layer["shellPath"])
    return anchored
