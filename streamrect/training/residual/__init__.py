"""Builds the gallery of `estimate.use=residual`, from scans or from labelled pictures."""
