# Table 1 of Berg et al. from scratch, cut to one seed and a part of the epochs. Minutes on a GPU.
# --data.root: class folders. --data.hierarchy: their tree.
base: horospherical/classification
needs: [data.root]
options: {data.dataset: folder, trainer.max_epochs: 140, pictures: false}
seeds: [0]
