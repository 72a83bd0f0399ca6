base: pretrain/quick
model:
  backbone_options: {embed_dim: 8, depth: 2, drop_path_rate: 0.1}
  dim: 4
  num_prototypes: 8
  projector_width: 8
data: {batch_size: 4, epoch_size: 12, eval_batch_size: 3, knn_bank: 21}
trainer: {max_epochs: 1, limit_val_batches: 12, check_val_every_n_epoch: 1, accelerator: cpu}
pictures: false
