"""Turns rows into the samples that are learned."""
