"""Galleries, and naming tracks from their shots."""
