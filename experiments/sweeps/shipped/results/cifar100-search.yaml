# The search for a horospherical setting that beats `euclidean` at a low dim. It never reads the validation
# split: every score is on held-out training images, with other seeds than the rates were tuned with.
base: results/cifar100
options: {data.holdout: 0.2}
seeds: [0, 1]
grid:
  - {head: euclidean, dim: 2}
  - head: horosphere_scaled
    dim: 2
    model.head_options.curvature: [1.0, 0.1, 0.01]
    model.head_options.learn_scale: [false, true]
  - &learned
    head: horosphere_scaled
    dim: 2
    model.head_options.curvature: 0.1
    model.head_options.learn_scale: true
    model.optimizer.manifold_lr: [1.0e-3, 1.0e-1]
  - {head: horosphere_scaled, dim: 2, model.head_options.clip: [2.0, 4.0]}
