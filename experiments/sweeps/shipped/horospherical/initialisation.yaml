# Table 5 of Berg et al.: uniform against smart prototypes. GPU-weeks.
# --data.root and --data.dataset, as for horospherical/classification. The paper's text names neither the
# dataset nor the dims of this table.
base: horospherical/classification
grid:
  - &horosphere {head: horosphere, dim: [2, 3, 4, 50]}
  - {<<: *horosphere, model.head_options.init: uniform}
