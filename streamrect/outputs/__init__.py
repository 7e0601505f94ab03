"""What the sinks write: records, pictures, videos and the report."""
