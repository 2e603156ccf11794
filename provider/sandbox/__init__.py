"""A real API server on loopback with simulated controllers, for the demo, the tests and the benchmark."""
