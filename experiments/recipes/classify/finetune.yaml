# For your own photos: DINOv2-small, tuned in its last blocks on a CPU and in full on a GPU. All settings are ours.
base: _transformers
task: classify
model:
  head: horosphere_scaled
  dim: 256
  backbone: facebook/dinov2-small
  pretrained: true
  level_weight: 2.0
  optimizer: {name: adamw, lr: 3.0e-3, weight_decay: 0.05, warmup: 0.05}
data:
  dataset: folder
  image_size: 224
  draft: true
  # Photos come in bursts, so look-alikes are held out together. Training then ends on all photos.
  group_by: similar
  val_fraction: 0.33
  final_share: 1.0
per_device:
  cpu:
    per_weights:
      pretrained:
        model: {tuned_blocks: auto}
        per_training:
          images: {model: {freeze_backbone: true}}  # Without a cache, tuning would take hours.
per_training:
  cached_features:
    model: {standardize: true, dropout: 0.3, optimizer: {weight_decay: 1.0}}
    data: {augmentation: none, batch_size: 256, least_epoch_steps: 50}
    trainer: {max_epochs: 12, check_val_every_n_epoch: 12, log_every_n_steps: 50}
  cached_tokens:
    model:
      standardize: true
      dropout: 0.3
      optimizer: {lr: 1.0e-4, backbone_lr: null, layer_decay: 1.0, warmup: 0.1}
    data: {augmentation: none, batch_size: 32, least_epoch_steps: 10}
    trainer: {max_epochs: 3, check_val_every_n_epoch: 3, gradient_clip_val: 1.0}
    per_architecture:
      convnet: {model: {optimizer: {lr: 1.0e-3}}}
  images:
    model: {optimizer: {warmup: 0.1}}
    data: {augmentation: resized_crop, batch_size: 32, final_share: 0.25}
    trainer: {max_epochs: 20}
    per_weights:
      pretrained:
        per_architecture:
          convnet: &briskly {model: {optimizer: {backbone_lr: 2.0e-4}}}
        per_backbone:
          vit_mini: *briskly
per_architecture:  # These take images of any size, so small ones need not be enlarged.
  vit: &any_size {data: {image_size: auto}}
per_backbone:
  resnet18.a1_in1k: *any_size
  resnet50.a1_in1k: *any_size
per_head:  # Without a clip, features of this size land at the rim of the ball, where little is learned.
  horosphere_scaled: {model: {head_options: {curvature: 0.3, clip: 8.0}}}
  horosphere: &near_origin {model: {head_options: {clip: 0.5, temperature: 0.1}}}
  horosphere_mixture: *near_origin
  ideal: *near_origin
  geodesic: *near_origin
  gyroplane: *near_origin
  poincare_mlr: *near_origin
  his: *near_origin
  busemann: {model: {head_options: {curvature: 0.001, clip: 5.0, penalty: 0.0}}}
