"""Cluster API's objects and annotation formats, in one typed shape for v1beta1 and v1beta2."""
