# What the README and the manual of 0.2.0 show, and nothing else. Never edit this: list a break in test_interface.py.

# Names, and calls that must bind: `a` is given by position, and `b=` by its keyword.
modules:
  horolab:
    - __version__
    - InputError
    - fit(config)
    - fit(config, options, trust_code=)
    - fit(config=, options=)
    - load(path)
    - load(path=, task=, trust_code=)
    - Predictor(path)
    - Predictor(path, accuracy=, among=, threshold=, decision=, max_size=, flip=, device=, trust_code=)
    - Predictor(path, columns=, intensity_scale=)
    - Calibration.fit(scores, labels, tree)
    - Calibration.fit(scores=, labels=, tree=, groups=, predicted=, among=, temperature=, keep=)
    - Calibration.load(file)
    - Hierarchy.load(source)
    - Hierarchy.load(source, classes=)
    - Hierarchy.load_labels(source, labels)
    - Hierarchy.from_nested(nested)
    - Hierarchy.from_dict(plain)
  heads:
    - create(name, dim=, hierarchy=, curvature=)
    - create(name, dim=, num_classes=)
    - names()
    - describe(name)
    - register
    - Head.scores
    - Head.row_losses
    - Head.needs_hierarchy
    - Head.softmax_loss
    - HyperbolicHead
    - HeadInfo
    - Sketch(prototypes, kind, scores, surfaces)
    - IGNORE_INDEX
    - Hierarchy
    - Calibration
    - InputError
  heads.geometry:
    - busemann(v, directions, curvature)
    - expmap0(points, curvature)
    - logmap0
    - distance
    - euclidean_distance
    - gyroplane
    - poincare_mlr
    - clip_norm
    - PoincareLinear
  heads.prototypes: ["place(init, count, dim, hierarchy)", deferred]
  heads.calibration: [evaluate, cross_validate]
  lightning_modules:
    - Classification(backbone, classes=, hierarchy=, dim=, preprocessing=)
    - ImageSegmentation
    - PointSegmentation
    - Pretraining
    - Supervised
    - Task
    - Optimization
    - TASKS
    - load(path)
  lightning_modules.backbones.sparse: ["MinkUNet(name, in_channels=, engine=)"]
  datamodules:
    - ClassificationData(root=, hierarchy=, image_size=, batch_size=)
    - SegmentationData
    - LidarData
    - PretrainingData
    - DataModule(hierarchy=, batch_size=)
    - DataModule.split
    - DataModule.inventory
  datamodules.images:
    - ImageLayout.open
    - ImageSource(classes, files)
    - ImageFiles(root, names, labels)
    - list_images(root)
    - ImageSet
    - LabelledImages
    - open_images
    - read_image
    - evaluation_transform
    - class_colours
  datamodules.images.masks: [MaskLayout, MaskSource, MaskedImages, LabelTable]
  datamodules.lidar.scans: [ScanLayout.scans, "Scan(name, points, labels)", ScanFormat]
  experiments.main: []
  experiments.predict: [Predictor, Prediction, Segmentation, PointLabels]
  experiments.probing: ["probe(run, protocols=, data=)", ProbeData(root=)]
  experiments.reports: ["Report(runs, baseline=)"]
  experiments.reports.rows: [find_runs(folders)]
  experiments.studies.answers: []
  experiments.studies.continuation: []
  experiments.studies.unknown: []

objects:
  run: [folder, checkpoint, finished, config(), metrics()]
  predictor: [model.classes, "write(input, output)", arrays(files), "arrays(files, kinds)"]
  prediction: [name, probability, ancestors, distance, best_class, best_probability]
  segmentation: [mask, probability, uncertainty, distance, names, colours, image, overlay()]
  point labels: [labels, probability, uncertainty, distance, names]
  calibration: ["answer(scores, accuracy=, among=, predicted=)", probabilities(scores), save(file)]
  answers: [node, probability]
  tree: [classes, names, parents, distances(), distances(nodes), path(node), levels(), leaf_order(), to_dict()]
  head:
    - log_probs(features)
    - loss(features, target)
    - loss(features, target, ignore_index=, weight=)
    - predict(features)
    - predict_given(features, log_probs)
    - radius(features)
    - sketch()
    - num_classes
    - dim
    - hierarchy
    - curvature
    - temperature
  task: [name, dense, "attach(backbone, width)", features(batch), embed, over_flips, expect_coarse_targets()]
  data: [classes, tree, preprocessing]

# The options that `horolab WORDS --help` names.
commands:
  fit --config classify/quick:
    [--config, --run, --ckpt_path, --task, --datamodule, --trust_code, --recipe_of, --seed_everything]
  validate --config classify/quick: [--config, --ckpt_path]
  test --config classify/quick: [--config, --ckpt_path]
  predict --ckpt_path run --input photos:
    [--ckpt_path, --input, --output, --accuracy, --among, --threshold, --decision, --max_size, --flip, --arrays,
     --device, --trust_code, --columns, --intensity_scale]
  calibrate: [--split, --flip]
  export: [--format, --output, --trust_code]
  fetch: []
  inspect: [--output, --task, --config]
  hierarchy: [--classes, --dataset, --columns, --discover, --output]
  heads: []
  recipes: [--sweeps]
  probe:
    [--protocols, --untrained, --shots, --fraction, --subsets, --splits, --seed, --head, --epochs, --lr, --augment,
     --batch_size, --trust_code]
  compare: [--heads, --dims, --seeds, --recipe, --folder]
  sweep: [--cells, --index, --folder, --jobs]
  report: [--output, --scores, --baseline]
  draw: [--only, --format, --dpi, --titles, --output, --data]
  bench: [--only, --threads]
  minkowski: [--jobs]

# The keys that `horolab fit --config RECIPE --print_config` prints, by their group.
options:
  classify/quick:
    "": [task, datamodule, seed_everything, keep_features, keep_best, pictures, checkpoint_minutes, continues]
    trainer: [accelerator, devices, num_nodes, precision, max_epochs, max_steps, max_time, callbacks, logger,
      accumulate_grad_batches, gradient_clip_val, deterministic, sync_batchnorm, use_distributed_sampler]
    model: [head, head_options, dim, backbone, backbone_options, pretrained, init_from, keep_head, freeze_backbone,
      hidden, standardize, dropout, label_smoothing, level_weight, compile]
    model.optimizer: [name, lr, backbone_lr, head_lr, manifold_lr, lr_scale, warmup, schedule, decay_all, nesterov]
    data: [root, dataset, hierarchy, hierarchy_columns, labels, label_columns, split_names, group_by, holdout,
      val_fraction, split_seed, test_split, white_level, bands, image_size, augmentation, crop_fraction, download,
      batch_size, epoch_size, class_weights, workers]
  pretrain/quick:
    model: [head, head_options, dim, backbone, backbone_options, pretrained, init_from, projector, projector_clip,
      num_prototypes, mask_ratio, momentum, neighbours, grad_checkpointing, compile]
    model.objective: [temperature, target_temperature, mean_entropy_weight, entropy_weight, sinkhorn_iterations]
    data: [root, dataset, labels, holdout, views, knn_bank, batch_size]
  segment/quick:
    model: [head, dim, backbone, backbone_options, pretrained, init_from, keep_head, output_stride, max_scores, flip]
    data: [root, dataset, hierarchy, images, masks, image_suffix, mask_suffix, split_names, split_lists, class_list,
      class_columns, void, mask_encoding, max_size, scale, crop_size, color_jitter, val_fraction, group_by, holdout,
      test_split, white_level, bands, class_weights]
  nuscenes/quick:
    model: [head, dim, backbone, init_from, keep_head, engine, flip]
    data: [root, dataset, hierarchy, version, columns, label_field, intensity_field, intensity_scale, class_list,
      class_columns, voxel_size, features, augment, scaling, jitter, swap, paste, val_fraction, split_seed, group_by,
      holdout, test_split]

heads:
  euclidean: [temperature, decision, init, bias]
  cosine: [temperature, decision, init]
  metric_guided: [temperature, decision, penalty]
  horosphere: &horospheres [temperature, decision, curvature, clip, init, freeze, bias, penalty, scale, learn_scale]
  horosphere_scaled: *horospheres
  ideal: *horospheres
  horosphere_mixture: [temperature, decision, curvature, clip, init, per_class, spread]
  busemann: [temperature, decision, curvature, clip, init, penalty]
  geodesic: [temperature, decision, curvature, clip]
  gyroplane: [temperature, decision, curvature, clip]
  poincare_mlr: [temperature, decision, curvature, clip, bias]
  his: [temperature, decision, curvature, clip]

# These define the heads and the make variables. Every other default may improve.
defaults:
  heads:
    cosine: {temperature: 0.1}
    horosphere: {curvature: 1, clip: null, freeze: false, bias: true}
    horosphere_scaled: {scale: sqrt_dim}
    ideal: {init: uniform, freeze: true, bias: false}
  options: {seed_everything: 0, trainer.devices: auto}

trees: [camvid, cifar10, cifar100, cityscapes, cub200, fashion_mnist, nuscenes, semantickitti]

sweeps:
  [compare, hmsn/figure-6, hmsn/table-3, hmsn/tables-1-2, horospherical/ahc, horospherical/bias,
   horospherical/cityscapes, horospherical/classification, horospherical/freezing, horospherical/initialisation,
   horospherical/nuscenes, results/camvid, results/camvid-recipe, results/camvid-recipe-search, results/cifar100,
   results/cifar100-search, results/pretraining, results/sample, results/semantickitti, results/semantickitti-recipe,
   results/table-1, results/table-1-tuned]

# The folder of each recipe's run on /photos, on a CPU. A recipe that changes gives its runs other names.
recipes:
  cityscapes/finetune: segment-photos-horosphere-dim8-seed0-442b830e
  cityscapes/paper: segment-photos-horosphere-dim4-seed0-0e95ecdb
  cityscapes/quick: segment-photos-horosphere-dim4-seed0-743aa6f1
  classify/finetune: classify-photos-horosphere_scaled-dim256-seed0-c41f0ad1
  classify/frozen: classify-photos-horosphere_scaled-dim16-seed0-2f09c424
  classify/paper: classify-photos-horosphere-dim4-seed0-453950e2
  classify/quick: classify-photos-horosphere-dim16-seed0-e670879b
  nuscenes/finetune: lidar-photos-horosphere-dim8-seed0-8f2a5625
  nuscenes/paper: lidar-photos-horosphere-dim4-seed0-e05d4d8d
  nuscenes/quick: lidar-photos-horosphere-dim8-seed0-33322b6a
  pretrain/finetune: pretrain-photos-ideal-dim64-seed0-4c796423
  pretrain/paper: pretrain-photos-ideal-dim64-seed0-7e146ef4
  pretrain/quick: pretrain-photos-ideal-dim32-seed0-59b74126
  segment/finetune: segment-photos-horosphere-dim8-seed0-ddf4e8b4
  segment/paper: segment-photos-horosphere-dim4-seed0-ad082a48
  segment/quick: segment-photos-horosphere-dim4-seed0-e59c31e1

targets:
  [pretrain, classify, cityscapes, segment, nuscenes, probe, compare, install, minkowski, test, test-gpu, gpu-packages,
   bench, tensorboard, help]

# Parts of the command that `make WORDS` runs.
make:
  pretrain: [.venv/bin/horolab fit, --config pretrain/quick]
  classify: [--config classify/quick]
  cityscapes: [--config cityscapes/quick]
  segment: [--config segment/quick]
  nuscenes: [--config nuscenes/quick]
  pretrain DATA=d: [--config pretrain/finetune, --data.root d]
  classify DATA=d: [--config classify/finetune, --data.root d, --data.dataset folder]
  classify DATA=d DATASET=nested: [--config classify/finetune, --data.dataset nested]
  classify DATA=d DATASET=my/layouts.py:Mine: [--config classify/finetune, "--data.dataset my/layouts.py:Mine"]
  classify DATA=d DATASET=cub200: [--config classify/paper, --data.dataset cub200]
  cityscapes DATA=d: [--config cityscapes/paper, --data.root d, --data.dataset cityscapes]
  segment DATA=d: [--config segment/finetune, --data.root d]
  nuscenes DATA=d: [--config nuscenes/paper, --data.root d, --data.dataset nuscenes]
  nuscenes DATA=d DATASET=folder: [--config nuscenes/finetune, --data.dataset folder]
  classify RECIPE=frozen HIERARCHY=t: [--config classify/frozen, --data.hierarchy t]
  classify RECIPE=mine.yaml VENV=v ARGS=--more: [v/bin/horolab fit, --config mine.yaml, --more]
  classify HEAD=h DIM=2 BACKBONE=b CKPT=c: [--model.head h, --model.dim 2, --model.backbone b, --model.init_from c]
  classify RUN=r SEED=1 DEVICES=2 PRECISION=p: [--run r, --seed_everything 1, --trainer.devices 2, --trainer.precision p]
  probe CKPT=c DATA=d: [.venv/bin/horolab probe c, --data.root d]
  compare DATA=d HIERARCHY=t RUN=r: [.venv/bin/horolab compare, --data.root d, --data.hierarchy t, --folder r]
  compare HEAD=h DIM=2 SEED=1 RECIPE=quick: [--heads h, --dims 2, --seeds 1, --recipe classify/quick]
  compare BACKBONE=b CKPT=c ARGS=--more: [--model.backbone b, --model.init_from c, --more]
  compare DATASET=semantickitti: [--recipe nuscenes/quick]
  tensorboard: [--logdir runs]
  tensorboard RUN=r: [--logdir r]

# Files with every documented key, for the commands below.
inputs:
  mine.yaml:
    base: classify/quick
    model: {dim: 2, backbone_options: {widths: [8, 8, 8]}}
    data: {batch_size: 4, epoch_size: 8, image_size: 12}
    trainer: {max_epochs: 1, log_every_n_steps: 1, check_val_every_n_epoch: 1, accelerator: cpu}
    per_device: {gpu: {model: {dim: 3}}}
    per_weights: {pretrained: {model: {dim: 3}}}
    per_training: {cached_features: {model: {dim: 3}}}
    per_backbone: {resnet20: {model: {dim: 3}}}
    per_head: {his: {model: {dim: 3}}}
    per_dataset: {sample: {model: {dim: 3}}}
  base.yaml:
    recipe: mine.yaml
    options: {trainer.max_epochs: 2}
    needs: [data.root]
  grid.yaml:
    base: base.yaml
    grid: {head: [euclidean, horosphere], dim: [2], backbone: [resnet8]}
    seeds: [0, 1]
    tune: {option: model.optimizer.lr_scale, values: [0.5, 1, 2], holdout: 0.2, score: top1}
    baseline: euclidean
    tree_control: true
    keep_checkpoints: false
  probed.yaml:
    recipe: pretrain/quick
    probe: {protocols: knn}

# What each command writes: files, with their columns, keys or tags. `runs` holds the stored runs.
outputs:
  fit:
    command: fit --config mine.yaml --data.root photos --data.hierarchy groups.csv --data.val_fraction 0.6
      --data.group_by similar --keep_best true --pictures false --run mine
    mine/config.yaml: []
    mine/checkpoints/last.ckpt: []
    mine/checkpoints/best.ckpt: []
    mine/events.out.tfevents.*: [train/loss, train/lr, train/feature_norm, val/top1, val/ahc]
    mine/environment.json: []
    mine/recipe.json: []
    mine/data.json: []
    mine/samples.jsonl.gz: []
    mine/clusters.json: []
    mine/correct.npy: []
    mine/backup/*: []
    mine/metrics.json:
      [top1, ahc, top1_level1, ece, specificity, right_at_95, right_at_90, right_of_given_at_95, class_at_95,
       level1_at_95, unsure_at_95, specificity_at_95, flat_specificity_at_95, worst_classes, missing_classes,
       most_confused, calibrated_on, calibration_samples, calibration_is_random, cross_validated]
  predict classes:
    command: predict --ckpt_path runs/similar --input new --accuracy 0.7 --among animal --among bus
    predictions/new/predictions.csv:
      [file, class, probability, ancestors, distance_from_origin, best_class, best_probability]
  predict pixels:
    command: predict --ckpt_path runs/segment --input new/cat --output out --threshold 0.9
    out/masks/00.png: []
    out/overlays/00.png: []
    out/uncertainty/00.png: []
    out/radius/00.tif: []
    out/legend.png: []
    out/legend.csv: [value, class, colour, ancestors]
    out/predictions.csv: [file, mask, mean_uncertainty]
  predict points:
    command: predict --ckpt_path runs/lidar --input new.bin --output out
    out/point_labels/new.label: []
    out/point_scores/new.npz: [probability, uncertainty, radius]
    out/legend.csv: [value, class, ancestors]
    out/predictions.csv: [file, labels, points, mean_uncertainty]
  predict embeddings:
    command: predict --ckpt_path runs/pretrain --input new --output out
    out/embeddings.npz: [files, embeddings]
  predict arrays:
    command: predict --ckpt_path runs/similar --input new --output out --arrays probabilities,features,points
    out/arrays.npz: [files, classes, probabilities, features, points]
  predict arrays of pixels:
    command: predict --ckpt_path runs/segment --input new/cat --output out --arrays probabilities,points
    out/arrays/00.png.npz: [classes, probabilities, points]
  pictures:
    command: fit --config mine.yaml --data.root photos --data.hierarchy groups.csv --run mine
    mine/events.out.tfevents.*:
      [pictures/disk, pictures/thumbnails, pictures/regions, pictures/distances, pictures/confusion,
       pictures/answers]
    mine/pictures/answers.png: []
  pretraining:
    command: fit --ckpt_path runs/pretrain-photos --data.root photos --trainer.max_epochs 5 --pictures true --run mine
    mine/events.out.tfevents.*:
      [train/cross_entropy, train/anchor_entropy, train/mean_entropy, train/target_confidence, train/feature_norm,
       train/clipped_share, train/prototypes_in_use, train/feature_spread, train/prototype_norm, val/knn_top1,
       pictures/views, pictures/nearest]
    mine/metrics.json: [knn_top1, knn_top1_untrained, prototypes_in_use]
  segmentation:
    command: fit --ckpt_path runs/segment --data.root streets --trainer.max_epochs 5 --pictures true --run mine
    mine/events.out.tfevents.*: [val/miou, pictures/predictions]
    mine/metrics.json: [miou, accuracy, iou_per_class, ece]
  test:
    command: test --ckpt_path runs/dev-left-out --data.root parts
  calibrate:
    command: calibrate runs/similar --data.root parts/dev --data.dataset folder
  probe:
    command: probe runs/pretrain --data.root photos --data.hierarchy groups.csv --epochs 1 --lr 0.1 --shots [1]
      --protocols [knn,linear,low_shot,geometry]
    runs/pretrain/probes/*.json:
      [scores.knn.top1, scores.knn.labels, scores.knn.ahc, scores.linear/euclidean.top1, scores.linear/euclidean.lr,
       scores.linear/poincare_mlr.top1, scores.1-shot/logistic.top1_std, scores.1-shot/logistic.splits,
       scores.geometry/backbone.delta, scores.geometry/head.metric, scores.geometry/head.tree_correlation,
       scores.geometry/head.radius_auroc, scores.geometry/head.probability_auroc, scores.geometry/head.mistakes_of,
       scores.geometry/head.clipped_share]
  export:
    command: export runs/pretrain
    runs/pretrain/export/model.safetensors: []
    runs/pretrain/export/config.json: []
  export to ONNX:
    command: export runs/similar --format onnx --output out
    out/model.onnx: []
    out/model.json:
      [classes, tree.names, tree.parents, preprocessing.image_size, preprocessing.crop_fraction, thresholds,
       calibration_samples]
  inspect:
    command: inspect photos --data.hierarchy groups.csv
    inspect/photos.png: []
  draw:
    command: draw runs/cached --data photos --only [disk,history,norms,tree]
    figures/disk.pdf: []
    figures/history.pdf: []
    figures/norms.pdf: []
    figures/tree.pdf: []
  sweep:
    command: sweep grid.yaml --data.root photos --data.hierarchy groups.csv --cells true
  sweep with probes:
    command: sweep probed.yaml --cells true
  report:
    command: report runs/similar runs/cached --scores [top1,ahc] --baseline horosphere
    runs/report.csv: [data, seeds, model.head, top1 % mean, top1 % std, ahc mean]
    runs/report.md: []
    runs/report.tex: []
    runs/report.pdf: []
    runs/report.png: []
