"""The `conceptleak` command. Each module parses one command, calls the library and prints."""

from conceptleak.cli.app import main

__all__ = ["main"]
