"""Check, search, read, evidence and graph, all over one view of the wiki."""
