# DeepLab-v3+ on Cityscapes, as in the horospherical paper's Table 3. GPU-days.
# It follows mmsegmentation's deeplabv3plus_r50-d8 for the crops and the dropout, and its pspnet_r50-d8-rsb for
# the optimiser that suits timm's A1 weights. The stride of 16 and its atrous rates are DeepLab-v3+'s own.
# From the paper: DeepLab-v3+, 240 epochs, the official split, c = 1 and λ; from its authors' code, the clip.
# Ours: the dim and the prototypes' rate.
base: _transformers
task: segment
model:
  head: horosphere
  dim: 4
  backbone: resnet50.a1_in1k
  pretrained: true
  optimizer: {name: adamw, lr: 5.0e-4, manifold_lr: 1.0e-3, weight_decay: 0.05, warmup: 0.0125, schedule: poly}
data:
  dataset: cityscapes
  crop_size: [512, 1024]
  scale: [0.5, 2.0]
  batch_size: 8
trainer:
  max_epochs: 240
  check_val_every_n_epoch: 10
  gradient_clip_val: 1.0
per_head:
  horosphere: {model: {head_options: {penalty: 0.5, clip: 3.106}}}
  gyroplane: {model: {head_options: {clip: 3.106}}}
  busemann: {model: {head_options: {clip: 3.106}}}
per_architecture:  # The decoder is new, and needs its usual rate.
  vit: &decoder {model: {optimizer: {decoder_lr: 5.0e-4}}}
  transformer: *decoder
