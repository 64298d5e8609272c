"""Moved to `io.log`."""

from conceptleak.io.log import ReadLog as Account

__all__ = ["Account"]
