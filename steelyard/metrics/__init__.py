"""What a score means. Nothing here knows of Beam."""
