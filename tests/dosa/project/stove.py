"""A package that kettle requires."""


class Pot:
    """Holds things."""

    def scrub(self, *, gently=True):
        """Remove the scale."""

    def empty(self):
        """Pour it all away."""
