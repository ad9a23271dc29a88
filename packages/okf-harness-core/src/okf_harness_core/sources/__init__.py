"""Registering sources, relating their revisions and planning their ingest."""
