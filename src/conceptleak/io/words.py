"""Moved to `io.name_roles`."""

from conceptleak.data.schema import JOINT_PREFIX as JOINT_PREFIX
from conceptleak.io.name_roles import *  # noqa: F403
