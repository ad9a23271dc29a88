"""`omk compare`: two configurations on the same tasks, judged by a test fixed in advance."""
