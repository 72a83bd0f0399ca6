# HMSN's Tables 1 and 2: MSN, HMSN and HMSN-IP on ImageNet, probed with all labels and with 1%. GPU-months.
# --data.root. The 1% is drawn here. For the paper's own images, write a file with this `base`, and a
# `probe` that has `subsets: FILE` in place of `fraction`.
recipe: pretrain/paper
needs: [data.root]
grid:
  head: [cosine, geodesic, ideal]
seeds: [0, 1, 2]
probe:
  protocols: [linear, low_shot]
  head: [euclidean, poincare_mlr]
  augment: true
  fraction: 0.01
