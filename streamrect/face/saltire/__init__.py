"""Zhang et al. (2014) at run time: the lamp class of a face whose pose is known.

`model.estimate_light` goes through the steps. See docs/saltire.md.
"""
