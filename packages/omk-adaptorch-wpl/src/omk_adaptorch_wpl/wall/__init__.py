"""The Correctness Wall: a screen for proposed patches, not a proof."""
