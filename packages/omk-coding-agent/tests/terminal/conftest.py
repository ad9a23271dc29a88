import pytest

from terminal_driver import OMK, Terminal


@pytest.fixture
def start(rig):
    """`start(*arguments)` runs the installed command in a terminal, until it shows `until`."""

    def start(*arguments, until="sandbox", env=(), command=(OMK,), **size):
        variables = rig.env | {"OMK_COMPLETION_SOUND": "0"} | dict(env)
        terminal = Terminal([*command, *arguments], cwd=rig.project, env=variables, **size)
        rig.enter_context(terminal).wait(until)
        return terminal

    return start
