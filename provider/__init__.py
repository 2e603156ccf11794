"""An externalgrpc cloud provider for cluster-autoscaler, backed by Cluster API."""

from provider import moved

moved.install()
