"""Work packets and adjudication for AdaptOrch runs."""
