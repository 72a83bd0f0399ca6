# Table 3 of Berg et al., on nuScenes-lidarseg. GPU-weeks.
# --data.root. The dims are ours: the paper's text does not give them.
base: horospherical/cityscapes
recipe: nuscenes/paper
