import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))
project, copyright = "Kettle", "FOOTER"
extensions = [f"sphinx.ext.{name}" for name in ("autodoc", "autosummary", "napoleon", "viewcode")]
