"""The omk coding agent: a command and its SDK."""
