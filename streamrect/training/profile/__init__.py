"""Trains the network that carries the landmarks on to full profile."""
