"""Hot water for programs."""

from kettle.vessel import Kettle, pour

__all__ = ["Kettle", "pour"]
