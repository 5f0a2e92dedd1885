"""What "right" means, as functions of tensors and modules."""
