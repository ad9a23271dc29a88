"""What a source says: its text, whatever the format, and whether a quotation is in it."""
