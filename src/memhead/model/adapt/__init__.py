"""`adapt`: tuning the encoder on a model's rows, and making the model again on the result."""
