base: cityscapes/quick
model:
  backbone: resnet10t
  backbone_options: {channels: [8, 8, 8, 8], stem_width: 16, decoder_channels: 8}
  pretrained: false
  dim: 3
data: {batch_size: 4, epoch_size: 12, crop_size: [32, 32]}
trainer: {max_epochs: 1, limit_val_batches: 3, check_val_every_n_epoch: 1, accelerator: cpu}
pictures: false
