"""Encoders pretrained on Stack Exchange dumps, tasks on posts, and links from questions into documentation."""

import importlib
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0.dev0"
