"""Anchors bind a page to spans of a repository's files."""
