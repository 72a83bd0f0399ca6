# Classification end to end on the built-in Fashion-MNIST sample, for 800 of the quick recipe's 2,400 steps.
recipe: classify/quick
options: {trainer.max_epochs: 5, trainer.check_val_every_n_epoch: 5}
grid:
  head: [euclidean, horosphere, horosphere_scaled]
  dim: [2, 32]
seeds: [0, 1, 2]
tune: {option: model.optimizer.lr_scale, values: [0.03, 0.1, 0.3, 1, 3, 10, 30]}
baseline: euclidean
