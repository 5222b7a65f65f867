"""Stream blocks: their frames, the right answers to them, and their two simulators."""
