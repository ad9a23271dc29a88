"""The okfh command: an Open Knowledge Format wiki for any agent."""
