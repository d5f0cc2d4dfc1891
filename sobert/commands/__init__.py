"""Each command's arguments and its one library call."""
