"""What each infrastructure provider's objects say about the machine that they would launch."""
