"""What each bootstrap provider's objects say about the kubelet."""
