"""The language server. Like `hdsl check`, it never runs a harness's Python."""
