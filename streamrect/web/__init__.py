"""The dashboard: a sink that looks on, and a server in the `streamrect` process."""
