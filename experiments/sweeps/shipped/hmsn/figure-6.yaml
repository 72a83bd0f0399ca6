# HMSN's Figure 6: MSN and HMSN-IP against the dim, under both linear classifiers. GPU-months.
# --data.root. The paper's text names only the dim 128; the others are ours.
base: hmsn/table-3
grid:
  head: [cosine, ideal]
  dim: [16, 32, 64, 128, 256]
