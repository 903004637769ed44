"""Shards, the parameter server and the epoch loop, on threads or Ray actors."""
