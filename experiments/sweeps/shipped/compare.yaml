# What `make compare` runs: a few heads, each at its own learning rate, to the end on a frozen backbone.
recipe: classify/frozen
options: {pictures: false}
grid:
  head: [euclidean, busemann, horosphere, metric_guided]
  dim: [4, 16]
seeds: [0, 1, 2]
tune: {values: [0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100], steps: 1000, highest: 1}
baseline: euclidean
tree_control: true
keep_checkpoints: false
