"""Trains the network that reads the light from probes on the face."""
