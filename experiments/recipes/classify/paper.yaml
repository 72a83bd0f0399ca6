# Table 1 of the horospherical paper on CIFAR-10, CIFAR-100 or CUB-200-2011. GPU-hours to days.
# From the paper: ResNet-32, Adam, the epochs, c = 1 and the dims (2, 3, 4 or 50).
# From its authors' code: rate, decay, batch, augmentation, λ, ResNet-34 for CUB, float32, the 3×3
# shortcuts, Kaiming's initialisation, and the clip, which is where its exponential map saturates.
# Ours: the last epoch is reported, not the best, and other layouts get CIFAR's settings.
base: _transformers
task: classify
model:
  head: horosphere
  dim: 4
  backbone: resnet32
  kaiming_init: true
  optimizer: {name: adam, lr: 5.0e-4, weight_decay: 5.0e-5, decay_all: true, schedule: constant}
data:
  dataset: cifar100
  image_size: 32
  augmentation: pad_crop
  batch_size: 128
trainer:
  max_epochs: 1110
  check_val_every_n_epoch: 10
  precision: 32-true
per_backbone:
  resnet8: &shortcuts {model: {backbone_options: {shortcut_size: 3}}}
  resnet20: *shortcuts
  resnet32: *shortcuts
per_head:
  horosphere: &clipped {model: {head_options: {clip: 3.106}}}
  gyroplane: *clipped
  busemann: *clipped
per_dataset:
  cifar10:
    per_head:
      horosphere: &cifar10 {model: {head_options: {penalty: 0.75}}}
      busemann: *cifar10
  cifar100:
    per_head:
      horosphere: &cifar100 {model: {head_options: {penalty: 0.1}}}
      busemann: *cifar100
  cub200:
    model:
      backbone: resnet34
      optimizer: {weight_decay: 1.0e-4}
    data: {image_size: 224, augmentation: resized_crop}
    trainer: {max_epochs: 2110}
    per_head:
      horosphere: &cub200 {model: {head_options: {penalty: 0.05}}}
      busemann: *cub200
