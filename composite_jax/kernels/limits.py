"""The sizes beyond which a search kernel's state no longer fits in registers."""

MOST_POINTS, MOST_NEIGHBOURS = 8192, 96
