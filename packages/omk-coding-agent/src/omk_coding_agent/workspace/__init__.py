"""The user's files: careful access to them, and snapshots of them."""
