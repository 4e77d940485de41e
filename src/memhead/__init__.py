"""Classifiers that keep learning."""
