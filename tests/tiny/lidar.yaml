base: nuscenes/quick
model: {dim: 3}
data: {batch_size: 2, epoch_size: 6, eval_batch_size: 1, voxel_size: 4.0}
trainer: {max_epochs: 1, limit_val_batches: 3, check_val_every_n_epoch: 1, accelerator: cpu}
pictures: false
