# Table 6 of Berg et al.: horospheres with and without their biases, on CUB-200-2011. GPU-days.
# --data.root.
base: horospherical/ahc
grid:
  - &horosphere {head: horosphere, dim: [2, 3, 4, 50]}
  - {<<: *horosphere, model.head_options.bias: false}
