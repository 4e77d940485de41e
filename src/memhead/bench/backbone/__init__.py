"""Class-incremental learning with a pretrained backbone. Only this part needs PyTorch."""
