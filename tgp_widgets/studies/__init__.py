"""Studies built on many fits."""
