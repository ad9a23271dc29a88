"""Running prompts, and the hooks through which features and extensions take part."""
