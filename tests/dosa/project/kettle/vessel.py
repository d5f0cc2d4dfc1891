from kettle.parts.spout import Spouted


class Kettle(Spouted):
    """A vessel."""

    litres: float = 1.0
    """How much it holds."""

    #: What it is made of.
    metal = "steel"
    lid = property(lambda self: True, doc="Whether it is closed.")

    def __init__(self):
        self.cord = 1  #: Its length in metres.

    def boil(self, degrees: int = 100) -> None:
        """Heat the water.

        Args:
            degrees: Where to stop.
        """
        self.heat = "LISTING"

    def empty(self):
        pass

    def undocumented(self):
        pass

    def _whistle(self):
        """Not for users."""


def pour(cups: int) -> None:
    """Fill the cups.

    Parameters
    ----------
    cups : int
        How many.
    """


def warm():
    """Keep it hot."""
