"""What the two Python doors, `compat.vertex` and `compat.azure`, have in common."""
