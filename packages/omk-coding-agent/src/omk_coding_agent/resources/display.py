"""What `/resource` and `omk doctor resources` show."""

from omk_agent_core.records import JsonObject, to_wire
from omk_coding_agent.resources.governor import Governor


async def diagnose(governor: Governor) -> JsonObject:
    """Probes in every mode."""
    decision = await governor.decide()
    return {
        "schemaVersion": 1,
        "command": "resource_doctor",
        "mode": governor.policy.mode,
        **to_wire(decision),
        "probeDurationMs": governor.snapshot.duration_ms,
        "snapshot": to_wire(governor.snapshot),
        "settingsErrors": governor.policy.errors,
    }


async def resource_command(governor: Governor, what: str) -> str:
    policy = governor.policy
    if what == "policy":
        settings = {"mode": policy.mode, **to_wire(policy.thresholds)}
        return as_text(settings | {"settingsErrors": policy.errors})
    if what not in ("", "probe"):
        raise ValueError("Use /resource, /resource probe or /resource policy.")
    found = await diagnose(governor)
    if what == "probe":
        return as_text(found["snapshot"])
    return as_text({key: found[key] for key in ("mode", "pressure", "action", "caps", "reasons")})


def as_text(data: JsonObject, indent: str = "") -> str:
    lines = []
    for key, value in data.items():
        if isinstance(value, dict):
            lines.append(f"{indent}{key}:\n{as_text(value, f'{indent}  ')}")
        elif isinstance(value, list | tuple):
            lines.append(f"{indent}{key}: {' '.join(value) or 'none'}")
        elif key not in ("schemaVersion", "command"):
            lines.append(f"{indent}{key}: {'unknown' if value is None else value}")
    return "\n".join(lines)
