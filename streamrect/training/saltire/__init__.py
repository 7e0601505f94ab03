"""Zhang et al. (2014) in training. `trainer.train_saltire` goes through the steps."""
