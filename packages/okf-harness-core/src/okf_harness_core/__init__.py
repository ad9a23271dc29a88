"""Keep an Open Knowledge Format wiki and serve evidence that its sources still support."""
