# Table 1 of Berg et al.: six methods at four dims. GPU-weeks.
# --data.root, and --data.dataset cifar10, cifar100 or cub200. The paper's CIFAR-100 tree is not the
# built-in one: give it as --data.hierarchy. `gyroplane` is the paper's "Hyperbolic Neural Networks".
recipe: classify/paper
needs: [data.root, data.dataset]
grid:
  - head: [euclidean, gyroplane, metric_guided, busemann, horosphere]
    dim: &dims [2, 3, 4, 50]
  - {head: busemann, dim: *dims, model.head_options.init: uniform}
seeds: [0, 1, 2]
baseline: euclidean
