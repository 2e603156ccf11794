"""Every write to the cluster. docs/safety.md gives the algorithm and its limits."""
