"""An ingest: planned, then finished or aborted as a whole."""
