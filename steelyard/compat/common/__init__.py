"""What the two SDK imports, `compat.vertex` and `compat.azure`, have in common."""
