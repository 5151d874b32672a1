"""Trains a policy on what it did under a harness. Only `policy` imports torch."""
