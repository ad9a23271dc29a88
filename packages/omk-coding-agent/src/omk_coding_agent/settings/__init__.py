"""Where configuration lives, and how it is read."""
