# Tables 1 and 2 of Berg et al. on a frozen backbone, with every run trained to the end. Core-hours.
# --data.root: class folders. --data.hierarchy: their tree, unless the layout has one.
base: horospherical/classification
recipe: classify/frozen
needs: [data.root]
options: {pictures: false}
tune: {values: [0.03, 0.1, 0.3, 1, 3, 10, 30], steps: 2000, highest: 1}
keep_checkpoints: false
