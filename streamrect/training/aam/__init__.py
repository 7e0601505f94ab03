"""Trains the appearance models of `frontalize.use=aam`."""
