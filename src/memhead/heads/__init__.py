"""The mathematics: arrays in, arrays out. Internal; use `Model` or the estimators."""
