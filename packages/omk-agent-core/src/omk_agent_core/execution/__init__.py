"""Running a reply's tool calls: claims, order, timeouts and work that outlives its call."""
