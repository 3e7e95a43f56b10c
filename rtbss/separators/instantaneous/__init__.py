"""The on-line methods for mixtures without delays or echoes. Each is one matrix, with no latency."""
