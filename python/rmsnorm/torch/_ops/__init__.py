"""The custom operators."""
