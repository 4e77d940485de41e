"""Users' files and Python values to typed batches, by a schema. Internal."""
