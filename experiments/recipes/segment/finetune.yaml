# Fine-tune DeepLab-v3+ from an ImageNet ResNet-50 on your own images and masks.
# All settings are ours.
base: _transformers
task: segment
model:
  head: horosphere_scaled
  dim: 8
  backbone: resnet50.a1_in1k
  pretrained: true
  optimizer: {name: adamw, lr: 3.0e-3, weight_decay: 0.01, warmup: 0.05, schedule: poly}
data:
  dataset: folder
  max_size: 1024
  crop_size: [384, 384]
  scale: [0.5, 1.5]
  batch_size: 8
  # Neighbouring frames look alike, so they are held out together. Training then ends on all images.
  group_by: similar
  final_share: 0.25
trainer:
  max_epochs: 50
  check_val_every_n_epoch: 5
per_architecture:  # The decoder is new, and needs its usual rate.
  vit: &decoder {model: {optimizer: {decoder_lr: 3.0e-4}}}
  transformer: *decoder
  convnet: {model: {optimizer: {backbone_lr: 3.0e-4}}}
