"""The command line: one module a command, and the only place that sets global state."""

from staymode.cli.dispatch import main

__all__ = ["main"]
