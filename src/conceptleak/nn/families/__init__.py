"""Concept models with a bottleneck of another kind, and their own way to be corrected."""

from conceptleak.nn.families.autoregressive import Autoregressive
from conceptleak.nn.families.base import Family
from conceptleak.nn.families.embedding import Embedding
from conceptleak.nn.families.minimal import Minimal
from conceptleak.nn.families.stochastic import Stochastic

FAMILIES: dict[str, type[Family]] = {
    family.name: family for family in (Autoregressive, Stochastic, Embedding, Minimal)
}
