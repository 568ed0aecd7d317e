"""Files on disk: the cache's place, safe replacement, and telling our outputs from the user's files."""
