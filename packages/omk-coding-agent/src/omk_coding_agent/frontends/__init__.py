"""Front ends turn input into calls and events into output, and decide nothing."""
