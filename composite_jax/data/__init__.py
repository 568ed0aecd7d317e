"""From files to batches: readers, the one preprocessing, the cache and augmentation."""
