"""Holds the start-up hook of `python -m inferd exec`."""
