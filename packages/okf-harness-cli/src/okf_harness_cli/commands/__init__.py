"""The commands. Each turns arguments into one library call, and its result into an Outcome."""
