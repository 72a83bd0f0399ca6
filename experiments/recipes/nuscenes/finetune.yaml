# A Minkowski U-Net for your own scans, with the augmentation of nuscenes/paper.
# There are no published weights for it, so it starts from random ones, or from the backbone of an earlier
# run that CKPT (--model.init_from) names. Only you know which classes are objects: --data.paste names them.
task: lidar
model:
  head: horosphere_scaled
  dim: 8
  backbone: minkunet18
  optimizer: {name: adamw, lr: 2.0e-3, weight_decay: 1.0e-2, warmup: 0.05, schedule: cosine}
data:
  dataset: folder
  voxel_size: 0.1
  scaling: 0.1
  jitter: 0.005
  swap: 0.5
  batch_size: 4
  least_epoch_steps: 10
  # Neighbouring frames look alike, so they are held out together. Training then ends on all scans.
  group_by: similar
  final_share: 0.25
trainer:
  max_epochs: 50
  check_val_every_n_epoch: 5
per_device:
  cpu: {model: {backbone: minkunet_small}}
per_backbone:
  minkunet_small: {model: {optimizer: {lr: 1.0e-2}}}  # The rate that results/semantickitti chose for it.
