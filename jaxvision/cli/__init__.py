"""The command line. Each command parses its arguments, calls one function and prints."""

from jaxvision.cli.app import main

__all__ = ["main"]
