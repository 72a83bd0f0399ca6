base: classify/quick
model:
  # Below 8 channels, the CPU kernel of a strided 1×1 convolution corrupts memory in its backward pass.
  backbone_options: {widths: [8, 8, 8]}
  dim: 3
data: {batch_size: 4, epoch_size: 12, eval_batch_size: 3, image_size: 12}
trainer: {max_epochs: 1, limit_val_batches: 12, check_val_every_n_epoch: 1, accelerator: cpu}
pictures: false
