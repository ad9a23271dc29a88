"""Task, observation and verdict records for agents, with pure evaluation."""
