"""The papers' experiments, which `streamrect evaluate DATA --experiment NAME` runs.

An experiment is a function that takes a `Setup` and yields `Table`s and `Plot`s. Its module is
imported only when it runs, so it may use the `train` extra.
"""

EXPERIMENTS: dict[str, tuple[str, str]] = {
    # "NAME": ("MODULE:FUNCTION" under this package, "what it measures"),
}
