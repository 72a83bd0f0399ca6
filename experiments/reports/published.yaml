# Figures as the two papers print them, in percent or, for AHC, in tree edges. None was measured here.
datasets:  # as environment.json describes them; `tree_shape` is that of the trees of Berg et al.
  cifar10: {classes: 10, training_samples: 50000, tree_shape: 371c7e93b9d342f6}
  cifar100: {classes: 100, training_samples: 50000, tree_shape: 80d0c026fc483adb}
  cub200: {classes: 200, training_samples: 5994, tree_shape: 70970c5a0fc9cf85}
  imagenet: {classes: 1000, training_samples: 1281167}

methods:  # the options that make a paper's row out of its recipe
  euclidean: {model.head: euclidean}
  hnn: {model.head: gyroplane}
  metric_guided: {model.head: metric_guided}
  busemann_uniform: {model.head: busemann, model.head_options.init: uniform}
  busemann_smart: {model.head: busemann}
  horosphere: {model.head: horosphere}
  horosphere_no_bias: {model.head: horosphere, model.head_options.bias: false}
  msn: {model.head: cosine}
  hmsn: {model.head: geodesic}
  hmsn_ip: {model.head: ideal}
  hmsn_ip_euclidean_projector: {model.head: ideal, model.projector: euclidean}

tables:
  - &table1
    source: Berg et al., Table 1, with their trees; we read its columns as dim 2, 3, 4 and 50
    recipe: classify/paper
    dataset: cifar10
    score: top1
    dims: [2, 3, 4, 50]
    rows:
      euclidean: [89.8 ± 0.2, 90.6 ± 0.1, 90.8 ± 0.2, 91.0 ± 0.1]
      hnn: [86.7 ± 5.4, 90.2 ± 0.3, 90.4 ± 0.2, 89.3 ± 0.6]
      metric_guided: [89.8 ± 0.3, 90.4 ± 0.2, 90.6 ± 0.3, 91.0 ± 0.2]
      busemann_uniform: [89.7 ± 0.3, 90.6 ± 0.2, 90.7 ± 0.2, 88.6 ± 0.1]
      busemann_smart: [89.8 ± 0.1, 90.4 ± 0.5, 90.7 ± 0.1, 88.6 ± 0.1]
      horosphere: [90.1 ± 0.3, 90.7 ± 0.2, 90.8 ± 0.1, 90.8 ± 0.2]
  - <<: *table1
    dataset: cifar100
    rows:
      euclidean: [45.9 ± 0.5, 53.3 ± 0.8, 56.2 ± 0.2, 62.5 ± 0.3]
      hnn: [38.7 ± 0.7, 43.9 ± 3.8, 44.5 ± 0.2, 55.9 ± 0.5]
      metric_guided: [54.2 ± 0.8, 57.9 ± 0.6, 58.9 ± 0.4, 62.4 ± 0.4]
      busemann_uniform: [49.7 ± 0.7, 48.7 ± 2.3, 50.2 ± 1.5, 63.3 ± 0.6]
      busemann_smart: [55.7 ± 0.5, 54.8 ± 0.4, 55.4 ± 0.3, 63.3 ± 0.3]
      horosphere: [53.7 ± 0.8, 58.7 ± 0.3, 60.0 ± 0.1, 60.9 ± 0.1]
  - &cub
    <<: *table1
    dataset: cub200
    rows:
      euclidean: [24.3 ± 1.3, 46.8 ± 0.7, 50.5 ± 1.5, 51.8 ± 0.8]
      hnn: [24.4 ± 6.0, 22.3 ± 12.0, 16.9 ± 1.5, 33.6 ± 2.1]
      metric_guided: [31.0 ± 2.8, 48.8 ± 1.4, 53.2 ± 1.9, 57.3 ± 0.7]
      busemann_uniform: [27.6 ± 7.4, 40.0 ± 2.0, 45.0 ± 1.7, 49.5 ± 3.7]
      busemann_smart: [53.3 ± 1.6, 54.3 ± 0.4, 58.0 ± 1.1, 50.4 ± 0.6]
      horosphere: [38.7 ± 4.3, 56.4 ± 1.6, 56.3 ± 0.8, 56.6 ± 0.6]
  - <<: *cub
    source: Berg et al., Table 6; we read its columns as dim 2, 3, 4 and 50
    rows:
      horosphere_no_bias: [34.4 ± 6.2, 56.4 ± 0.8, 56.0 ± 0.4, 57.5 ± 0.2]
  - <<: *cub
    source: Berg et al., Table 2, with their tree
    score: ahc
    dims: [4, 50]
    rows:
      euclidean: ["2.12", "2.18"]
      metric_guided: ["1.72", "1.80"]
      busemann_uniform: ["1.63", "2.07"]
      horosphere: ["1.63", "1.80"]

  - &hmsn
    source: HMSN, Table 1
    recipe: pretrain/paper
    dataset: imagenet
    score: {msn: linear/euclidean, hmsn: linear/poincare_mlr, hmsn_ip: linear/poincare_mlr}
    dims: [64, 256]
    rows: {msn: [null, "76.9"], hmsn: ["76.0", null], hmsn_ip: ["76.8", null]}
  - <<: *hmsn
    source: HMSN, Table 2, on MSN's list of 1% of the images
    score: {msn: subsets/logistic, hmsn: subsets/poincare_mlr, hmsn_ip: subsets/poincare_mlr}
    rows: {msn: [null, "67.2"], hmsn: ["67.6", null], hmsn_ip: ["68.7", null]}
  - &table3
    <<: *hmsn
    source: HMSN, Table 3
    options: {trainer.max_epochs: 100, model.optimizer.warmup: 0.15}
    score: linear/euclidean
    dims: [64]
    rows: {hmsn_ip_euclidean_projector: ["58.1"], hmsn_ip: ["48.1"]}
  - <<: *table3
    score: linear/poincare_mlr
    rows: {hmsn_ip_euclidean_projector: ["52.0"], hmsn_ip: ["66.2"]}
