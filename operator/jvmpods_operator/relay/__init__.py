"""Pairs each worker with its sidecar and forwards between them. It keeps nothing that must last."""
