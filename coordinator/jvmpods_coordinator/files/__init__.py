"""The worker's files that a pod gets: which they are, where they go, and the archives that carry them."""
