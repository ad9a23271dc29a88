"""Registering sources, reading them, and settling their revisions."""
