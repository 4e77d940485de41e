"""Streams: rows in a fixed order, cut into intervals, with held-out rows for each interval."""
