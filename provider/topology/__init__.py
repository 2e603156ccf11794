"""Works out from files the objects that the topology controller would create for a Cluster with a ClusterClass."""
