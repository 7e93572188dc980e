"""What runs at each call of a patched layer."""
