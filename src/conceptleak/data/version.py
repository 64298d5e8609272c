"""The package's version, where every layer that stores a file can import it."""

__version__ = "0.1.0"
