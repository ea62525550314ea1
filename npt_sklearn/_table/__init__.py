"""A user's table on its way to the stored rows: duplicates, the split, the trend and target encoding."""
