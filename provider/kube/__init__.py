"""Kubernetes without Cluster API: credentials, discovery, list and watch, the store and manifest files."""
