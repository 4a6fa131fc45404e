"""Passes over the data: a map over batches and a merge, on this machine or on a cluster."""
