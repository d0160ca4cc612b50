"""Finds and describes a task's JARs, and sends those that are on no volume."""
