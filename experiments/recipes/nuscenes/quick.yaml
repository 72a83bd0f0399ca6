# A narrow Minkowski U-Net on coarse voxels, in minutes on two CPU cores.
task: lidar
model:
  head: horosphere
  dim: 8
  backbone: minkunet_small
  optimizer: {name: adamw, lr: 1.0e-2, weight_decay: 1.0e-2, warmup: 0.05}
data:
  dataset: nuscenes
  voxel_size: 0.2
  scaling: 0.05
  batch_size: 2
  epoch_size: 160
trainer:
  max_epochs: 6
  check_val_every_n_epoch: 3
