"""Moved to `opener`."""

from conceptleak.io.formats.opener import *  # noqa: F403
