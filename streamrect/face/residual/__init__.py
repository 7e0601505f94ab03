"""Pose and light by reconstruction residuals (Huang, Wang, Gao and Yang 2008, section 3).

A face is best rebuilt from other faces that share its pose and its lamp. See docs/residual.md.
"""
