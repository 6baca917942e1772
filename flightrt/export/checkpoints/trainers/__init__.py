"""The checkpoints that trainers write with `torch.save`: a module for each trainer, over what they share."""
