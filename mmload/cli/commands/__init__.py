"""One module for each command. `mmload.cli` declares their options, and imports them on use."""
