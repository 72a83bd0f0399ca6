# Table 2 of Berg et al.: the average hierarchical cost on CUB-200-2011. GPU-days.
# --data.root. These are runs of horospherical/classification too: give both one --folder.
base: horospherical/classification
options: {data.dataset: cub200}
grid:
  - head: [euclidean, metric_guided, horosphere]
    dim: &dims [4, 50]
  - {head: busemann, dim: *dims, model.head_options.init: uniform}
