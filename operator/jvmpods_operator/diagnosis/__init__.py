"""Pure functions from what Kubernetes and the sidecar say to a reason and a message."""
