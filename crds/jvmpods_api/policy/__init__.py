"""What the pods of a namespace may use. The operator enforces it, and `jvmpods check` works it out."""
