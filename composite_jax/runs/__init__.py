"""The run folder: its names, its format and migrations, reading and writing."""
