"""The one exception that the library raises on purpose."""


class OkfError(Exception):
    """A request that could not be carried out.

    `code` is stable and meant for programs. `message` names the cause and `hint` says what to
    do about it. `details` holds plain data or records under wire names.
    """

    def __init__(
        self,
        code: str,
        message: str,
        details: dict[str, object] | None = None,
        hint: str | None = None,
    ) -> None:
        super().__init__(code, message, details, hint)
        self.code = code
        self.message = message
        self.details = details
        self.hint = hint

    def __str__(self) -> str:
        return self.message
