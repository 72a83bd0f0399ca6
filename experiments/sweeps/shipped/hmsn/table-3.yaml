# HMSN's Table 3: each projector under each linear classifier, after 100 epochs on ImageNet. GPU-days.
# --data.root.
base: hmsn/tables-1-2
options:
  trainer.max_epochs: 100
  model.optimizer.warmup: 0.15  # still 15 epochs
grid:
  head: ideal
  model.projector: [euclidean, hyperbolic]
seeds: 0
probe: {protocols: linear, head: [euclidean, poincare_mlr], augment: true}
