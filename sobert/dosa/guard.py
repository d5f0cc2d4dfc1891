"""What a process that builds a stranger's docs is given, and what it may not do."""

import os
import sys
from pathlib import Path
from typing import Any

#: In the build's working folder: the source of the required packages, and the address that the docs' settings name.
DEPENDENCIES, ADDRESS_FILE = "dependencies.d", "address.txt"
FORBIDDEN_EVENTS = ("socket.connect", "socket.get", "urllib.", "subprocess.", "os.system", "os.exec", "os.posix_spawn")


class Guard:
    """An audit hook. No process or connection starts, and while documents are read, only `folders` can be opened.

    Checking at `open` covers every directive that reads a file, in both markup languages, whatever its options.
    """

    def __init__(self, *folders: Path) -> None:
        self.folders = [folder.resolve() for folder in folders]
        self.reading = False

    def __call__(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event.startswith(FORBIDDEN_EVENTS):
            raise PermissionError(f"{event} is not allowed while building docs")
        if event == "open" and self.reading and not isinstance(arguments[0], int):
            importing = sys._getframe(1).f_code.co_filename.startswith(("<frozen importlib", "<frozen zipimport"))
            path = Path(os.path.realpath(os.fsdecode(arguments[0])))
            if not importing and not any(path.is_relative_to(folder) for folder in self.folders):
                raise PermissionError("the file is outside the package")
