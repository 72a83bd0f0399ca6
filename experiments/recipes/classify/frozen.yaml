# Two layers and the head on the cached features of a frozen ImageNet ResNet-18: seconds per run, once the
# features are computed. `make compare` uses it. All settings are ours.
base: _transformers
task: classify
model:
  head: horosphere_scaled
  dim: 16
  backbone: resnet18.a1_in1k
  pretrained: true
  freeze_backbone: true
  hidden: 128
  optimizer: {name: adamw, lr: 1.0e-2, weight_decay: 0.05, warmup: 0.05}
data:
  dataset: folder
  image_size: 128
  augmentation: none
  batch_size: 256
  epoch_size: 153600  # 600 steps, however many images there are
trainer:
  max_epochs: 1
  devices: 1
  log_every_n_steps: 50
per_head:
  # On features that are all positive, this head's loss silences every hidden unit within a few steps.
  # The other heads lose several points at a low dim on standardised features.
  busemann: {model: {standardize: true}}
per_dataset:
  sample: &small {data: {image_size: 64}}
  cifar10: *small
  cifar100: *small
