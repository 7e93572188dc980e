"""Measures what a layer computes."""
