# Two layers and the head on the cached features of a frozen DINOv2, trained until held-out images stop improving:
# seconds at a high dim, and minutes at dim 2. `make compare` uses it. All settings are ours.
base: _transformers
task: classify
min_gain: 0.01
model:
  head: horosphere_scaled
  dim: 16
  backbone: facebook/dinov2-small
  pretrained: true
  freeze_backbone: true
  standardize: true
  dropout: 0.2
  hidden: [256, 256]
  # The first round is short. Without a long warm-up, it throws whole groups to the wrong side of the ball.
  optimizer: {name: adamw, lr: 3.0e-2, weight_decay: 0.05, warmup: 0.3, fused: true}
data:
  dataset: folder
  image_size: auto
  draft: true
  augmentation: none
  group_by: similar  # Held out at random, bursts of photos would reward the head that memorises best.
  batch_size: 512
  epoch_size: 40960000  # At most 80,000 steps, however many images there are.
trainer:
  max_epochs: 1
  devices: 1
  log_every_n_steps: 50
per_training:
  cached_features: {trainer: {gradient_clip_val: null}}
per_head:  # At dim 2, features that reach the rim of the ball are stuck there (docs/results.md).
  horosphere: &clipped {model: {head_options: {clip: 2.0}}}
  horosphere_mixture: *clipped
  ideal: *clipped
  gyroplane: *clipped
  poincare_mlr: *clipped
  his: *clipped
  horosphere_scaled: {model: {head_options: {clip: 3.0}}}  # About the same place in its wider ball.
  busemann: {model: {head_options: {scale: dim}}}  # Otherwise, at a high dim, its features collapse to the origin.
