"""Other ways to learn from a stream, one in each file."""
