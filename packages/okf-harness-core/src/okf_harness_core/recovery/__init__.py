"""Checkpoints, history and restore, kept as ordinary commits in the workspace's repository."""
