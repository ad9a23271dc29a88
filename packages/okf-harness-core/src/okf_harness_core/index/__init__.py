"""The disposable index, which always reflects the disk."""
