"""What tests share: builders, waiting, fault injection and real programs."""
