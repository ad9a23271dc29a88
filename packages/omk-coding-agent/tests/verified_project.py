"""A project with one wrong file and a check of it, and the things that a model does to it."""

from omk_agent_core.providers import call

CHECK = "sh tests/check.sh"
FIX = [call("write", path="answer", content="42\n")]


def lay_out(project, answer="41\n"):
    (project / "tests").mkdir()
    (project / "tests/check.sh").write_text('echo "got $(cat answer)"; grep -qx 42 answer\n')
    (project / "answer").write_text(answer)


def bash(command):
    return [call("bash", command=command)]


def requiring(*checks, **more):
    return {"verification": {"checks": checks, "maxRounds": 1, **more}}


def told(request):
    """All the text that one request gave the model."""
    return "\n".join(message.text for message in request.messages)
