# segment/finetune on data in Cityscapes' layout, whose validation split is from other cities.
base: segment/finetune
data:
  dataset: cityscapes
  group_by: null
  final_share: 0.0
