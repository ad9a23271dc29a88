"""Text analysis and ranking. Nothing here reads the wiki."""
