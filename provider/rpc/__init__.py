"""The gRPC service, its TLS, and the probes and metrics beside it."""
