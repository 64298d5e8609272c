"""Moved to `fields`."""

from conceptleak.io.formats.fields import *  # noqa: F403
