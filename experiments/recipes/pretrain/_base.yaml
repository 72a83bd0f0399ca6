# What every pretraining recipe shares. The task's own defaults are HMSN-IP under MSN's optimiser.
base: _transformers
task: pretrain
data:
  dataset: folder
trainer:
  gradient_clip_val: 3.0
  num_sanity_val_steps: -1  # scores the untrained encoder
per_head:
  cosine:  # MSN
    model: {dim: 256, projector: euclidean}
