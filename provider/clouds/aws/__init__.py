"""Cluster API Provider AWS (CAPA)."""
