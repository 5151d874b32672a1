"""Harness as code. The supported interface is the `hdsl` command; these modules are internal."""
