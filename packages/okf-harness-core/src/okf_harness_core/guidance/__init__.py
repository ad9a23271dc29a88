"""What agents are told about a workspace, and putting it where each of them looks."""
