"""The one kind of error that a command shows without a traceback."""


class Refusal(Exception):
    """Input or settings that cannot be used. The message names the thing, the cause and the cure."""
