"""Pure decisions: state in, a status and actions out. Nothing here does I/O or reads a clock."""
