task: pretrain
seed_everything: 0
trainer:
  accelerator: cpu
  strategy: auto
  devices: auto
  num_nodes: 1
  precision: null
  logger: null
  callbacks: null
  fast_dev_run: false
  max_epochs: 1
  min_epochs: null
  max_steps: -1
  min_steps: null
  max_time: null
  limit_train_batches: null
  limit_val_batches: 12
  limit_test_batches: null
  limit_predict_batches: null
  overfit_batches: 0.0
  val_check_interval: null
  check_val_every_n_epoch: 1
  num_sanity_val_steps: -1
  log_every_n_steps: 10
  enable_checkpointing: null
  enable_progress_bar: null
  enable_model_summary: false
  accumulate_grad_batches: 1
  gradient_clip_val: 3.0
  gradient_clip_algorithm: null
  deterministic: null
  benchmark: null
  inference_mode: true
  use_distributed_sampler: false
  profiler: null
  detect_anomaly: false
  barebones: false
  plugins: null
  sync_batchnorm: true
  reload_dataloaders_every_n_epochs: 0
  default_root_dir: null
  enable_autolog_hparams: true
  model_registry: null
model:
  head: ideal
  head_options:
    clip: 2.3
  dim: 4
  num_prototypes: 8
  backbone: vit_mini
  backbone_options:
    embed_dim: 8
    depth: 2
    drop_path_rate: 0.1
  pretrained: false
  projector: hyperbolic
  projector_width: 8
  projector_clip: 2.3
  projector_curvature: null
  mask_ratio: 0.3
  momentum:
  - 0.9
  - 1.0
  objective:
    temperature: 0.1
    target_temperature: 0.025
    mean_entropy_weight: 1.0
    entropy_weight: 0.3
    sinkhorn_iterations: 3
  neighbours: 20
  optimizer:
    name: adamw
    lr: 0.001
    backbone_lr: null
    head_lr: null
    manifold_lr: 0.01
    weight_decay: 0.04
    final_weight_decay: 0.4
    decay_all: false
    momentum: 0.9
    nesterov: false
    schedule: cosine
    warmup: 0.05
    start_factor: 0.2
    final_factor: 0.001
    stretch: 1.25
  init_from: null
  compile: false
data:
  dataset: folder
  views:
    size: 28
    area:
    - 0.85
    - 1.0
    anchors: 1
    focal_size: 14
    focal_area:
    - 0.2
    - 0.35
    focal: 1
    jitter:
    - 0.4
    - 0.4
    - 0.0
    - 0.0
    jitter_chance: 0.8
    grey_chance: 0.0
    blur_chance: 0.0
    blur_sigma:
    - 0.1
    - 2.0
  crop_fraction: 1.0
  knn_bank: 21
  val_fraction: 0.2
  split_seed: 0
  download: false
  root: null
  hierarchy: null
  batch_size: 4
  eval_batch_size: 3
  epoch_size: 12
  class_weights: null
  workers: null
  test_split: val
checkpoint_minutes: 15.0
continues: null
