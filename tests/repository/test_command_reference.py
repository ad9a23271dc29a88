import command_reference


def test_the_command_reference_is_up_to_date():
    assert command_reference.PAGE.read_text("utf-8") == command_reference.render(), (
        "Run: .venv/bin/python tools/command_reference.py"
    )
