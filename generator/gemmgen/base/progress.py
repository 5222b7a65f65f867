"""How long-running functions tell their caller where they are, without printing."""

from collections.abc import Callable

#: Called with (stage, done, total). A total of 0 makes the stage a plain message.
Progress = Callable[[str, int, int], None]
