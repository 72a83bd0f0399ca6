# DeepLab-v3+ on ResNet-18 with small crops, in minutes on two CPU cores.
base: _transformers
task: segment
model:
  head: horosphere
  dim: 4
  backbone: resnet18.a1_in1k
  # A 128-pixel crop leaves 8×8 features, which the usual rates of 6 to 18 would step over.
  backbone_options: {decoder_channels: 128, decoder_atrous_rates: [2, 4, 6]}
  pretrained: true
  optimizer:
    name: adamw
    lr: 3.0e-3
    head_lr: 5.0e-2  # Biases must travel several units in a few hundred steps, to rule out absent classes.
    manifold_lr: 1.0e-2
    weight_decay: 1.0e-2
    warmup: 0.05
    schedule: poly
data:
  dataset: cityscapes
  max_size: 512
  crop_size: [128, 128]
  scale: [0.75, 1.5]
  class_weights: inverse_sqrt  # A short run would otherwise never get to the rare classes.
  batch_size: 8
  epoch_size: 800
trainer:
  max_epochs: 6
  check_val_every_n_epoch: 3
per_architecture:
  convnet: {model: {optimizer: {backbone_lr: 1.0e-3}}}
  vit: &decoder {model: {optimizer: {decoder_lr: 1.0e-3}}}
  transformer: *decoder
per_dataset:
  sample:  # from scratch, so that nothing is downloaded
    model:
      backbone: resnet10t
      pretrained: false
      optimizer: {backbone_lr: null}
    data: {epoch_size: 560, crop_size: [96, 96]}
