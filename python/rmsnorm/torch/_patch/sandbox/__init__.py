"""Runs a forward under observation."""
