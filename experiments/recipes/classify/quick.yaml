# A shallow CIFAR ResNet from scratch on small images, in minutes on two CPU cores.
base: _transformers
task: classify
model:
  head: horosphere
  dim: 16
  backbone: resnet8
  optimizer: {name: adamw, lr: 1.0e-2, weight_decay: 0.05, warmup: 0.1}
data:
  dataset: folder
  image_size: 24
  augmentation: flip
  batch_size: 64
  epoch_size: 10240
trainer:
  max_epochs: 15
  check_val_every_n_epoch: 3
per_dataset:
  sample:
    data: {image_size: 20, augmentation: none}
