"""Whether the autoscaler could remove a Node, and all that keeps it. Nothing here does I/O."""
