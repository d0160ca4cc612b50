"""From the bytes that a JVM prints to the records of a task log. It has no I/O and no clock."""
