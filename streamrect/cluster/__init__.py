"""The same graph on Ray. Only `--cluster` imports this."""
