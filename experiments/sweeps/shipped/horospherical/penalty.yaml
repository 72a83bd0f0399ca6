# Figure 3 of Berg et al.: the accuracy against λ, from 0 to 2. GPU-weeks.
# --data.root and --data.dataset, as for horospherical/classification. The values and the dim are ours.
# The softmax of `horosphere` cancels λ, so its rows should not differ. Those of `busemann` show where it matters.
base: horospherical/classification
grid:
  head: [horosphere, busemann]
  dim: 4
  model.head_options.penalty: [0.0, 0.05, 0.1, 0.5, 1.0, 2.0]
