"""Changing pages: import, repair and rename. A byte that need not change never does."""
