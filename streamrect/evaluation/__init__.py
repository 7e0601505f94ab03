"""Scoring a graph on labelled pictures. See docs/evaluating.md."""
