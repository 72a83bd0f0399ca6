# A Minkowski U-Net on nuScenes-lidarseg, as in the horospherical paper's Table 3. Needs a GPU.
# It follows Pointcept's recipe for this network (nuscenes/semseg-spunet-v1m1-0-base), and adds PolarMix.
# From the paper: a Minkowski U-Net, 10 cm voxels (Pointcept has 5), the official split, the tree, c = 1 and λ.
# Ours: the dim, 8 scans per step in place of 12, and the position as height and range in place of x, y and z.
task: lidar
model:
  head: horosphere
  dim: 4
  backbone: minkunet34
  optimizer: {name: adamw, lr: 2.0e-3, weight_decay: 5.0e-3, warmup: 0.04, start_factor: 0.1, schedule: cosine}
data:
  dataset: nuscenes
  voxel_size: 0.1
  scaling: 0.1
  jitter: 0.005
  swap: 0.5
  paste: true
  batch_size: 8
trainer:
  max_epochs: 50
  check_val_every_n_epoch: 2
per_head:  # The authors' exponential map stops at this norm.
  horosphere: {model: {head_options: {penalty: 0.1, clip: 3.106}}}
  gyroplane: {model: {head_options: {clip: 3.106}}}
  busemann: {model: {head_options: {clip: 3.106}}}
