"""The one exception type for mistakes that the user can fix."""


class UserError(Exception):
    """Bad input. Its message is one line that names the cause; commands print it and exit 2."""

    def __str__(self) -> str:
        return " ".join(super().__str__().splitlines())
