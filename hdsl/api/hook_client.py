"""The hook's client, for a machine on which the installed path to it leads nowhere."""

from hdsl.coding.hooks.client import main as main
