"""The OS sandbox that shell commands run in. `session.Sandbox` is the way in."""
