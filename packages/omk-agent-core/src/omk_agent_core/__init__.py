"""An embeddable agent loop that runs tool calls in parallel without races."""
