"""Frontal face synthesis by view-based appearance models (Huang et al. 2008, section 4)."""
