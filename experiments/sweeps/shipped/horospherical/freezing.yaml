# Table 4 of Berg et al.: frozen against trained prototypes, on Cityscapes. GPU-weeks.
# --data.root. For nuScenes, write a file with this `base` and `recipe: nuscenes/paper`. The dims are ours.
base: horospherical/cityscapes
grid:
  - &horosphere {head: horosphere, dim: [2, 3, 4, 16]}
  - {<<: *horosphere, model.head_options: {freeze: true, bias: false}}  # A layer with no parameter.
