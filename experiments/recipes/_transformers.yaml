# A pretrained transformer loses what it knows at a convnet's rates, so every image recipe starts from these.
per_weights:
  pretrained:
    per_architecture:
      vit: &gently
        model: {optimizer: {backbone_lr: 3.0e-5, layer_decay: 0.8}}
        trainer: {gradient_clip_val: 1.0}
      transformer: *gently
per_backbone:
  vit_mini:  # It has no published weights, and little to lose.
    model: {optimizer: {backbone_lr: null, layer_decay: 1.0}}
    trainer: {gradient_clip_val: null}
