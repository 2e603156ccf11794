"""Stand-ins for Cluster API's controllers and for the cloud beneath them. MachinePools have none."""
