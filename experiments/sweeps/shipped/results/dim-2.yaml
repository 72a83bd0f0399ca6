# Why some heads fail at dim 2: the clip, and the rate of the head's own parameters.
# --data.root and --data.hierarchy. Every score is on a random fifth of the training images, after 2,000 steps.
recipe: classify/frozen
needs: [data.root]
options: {dim: 2, pictures: false, min_gain: null, data.holdout: 0.2, data.group_by: null, trainer.max_steps: 2000}
grid:
  - {head: horosphere, model.head_options.clip: [null, 3.106, 2.0]}
  - {head: [ideal, horosphere_mixture], model.head_options.clip: [null, 2.0]}
  - {head: [euclidean, metric_guided, gyroplane], model.optimizer.head_lr: [5.0e-4, null]}
keep_checkpoints: false
