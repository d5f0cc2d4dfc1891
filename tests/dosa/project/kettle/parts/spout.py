"""This folder has no __init__.py on purpose."""

import stove


class Spouted(stove.Pot):
    def tilt(self):
        """Lean forward."""
