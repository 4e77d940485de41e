"""Bytes on disk: the model file, its migrations and its log. Internal."""
