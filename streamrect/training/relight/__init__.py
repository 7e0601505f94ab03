"""Trains the network that moves the lamp to the front."""
