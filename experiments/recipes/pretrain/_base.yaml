# What every pretraining recipe shares: MSN's optimiser, and what belongs to each of the three objectives.
base: _transformers
task: pretrain
model:
  head: ideal
  dim: 64
  projector: hyperbolic
  optimizer:
    name: adamw
    lr: 1.0e-3
    start_factor: 0.2
    final_factor: 1.0e-3
    weight_decay: 0.04
    final_weight_decay: 0.4
    stretch: 1.25
data:
  dataset: folder
trainer:
  gradient_clip_val: 3.0
  num_sanity_val_steps: -1  # scores the untrained encoder
per_head:
  cosine:  # MSN
    model: {dim: 256, projector: euclidean}
  geodesic:  # HMSN; the clip is ours
    model:
      head_options: {clip: 2.3}
  ideal:  # HMSN-IP; the clip and β are ours
    model:
      head_options: {clip: 2.3}
      objective: {entropy_weight: 0.3}
