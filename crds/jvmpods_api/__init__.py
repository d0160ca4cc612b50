"""The objects that the coordinator and the operator exchange, and the pod that they describe."""

__version__ = "0.1.0"
