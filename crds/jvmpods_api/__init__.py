"""The objects that the coordinator and the operator exchange, and the pod that they describe."""

# The one source of the version. After a change, `make crds` writes it into the chart.
__version__ = "0.2.0"
