# Table 1 of Berg et al.: six methods at four dims, and two rows that tell the tree from the geometry. GPU-weeks.
# --data.root, and --data.dataset cifar10, cifar100, cub200 or folder. The paper's CIFAR-100 tree is not the
# built-in one: give it as --data.hierarchy. `gyroplane` is the paper's "Hyperbolic Neural Networks".
recipe: classify/paper
needs: [data.root, data.dataset]
grid:
  - head: [euclidean, gyroplane, metric_guided, busemann, horosphere]
    dim: &dims [2, 3, 4, 50]
  - {head: [busemann, horosphere], dim: *dims, model.head_options.init: uniform}
  - {head: euclidean, dim: *dims, model.head_options.init: smart}
seeds: [0, 1, 2]
baseline: euclidean
