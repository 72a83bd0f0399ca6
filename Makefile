# Each target creates the environment if it is missing, and turns variables into `horolab` options.

VENV ?= .venv
PYTHON ?= python3
BIOME := 2.3.8
BIN := $(VENV)/bin
INSTALLED := $(VENV)/.installed
DEVELOPING := $(VENV)/.installed-dev

# $(call option,NAME,VALUE) is nothing without a value, and quotes one only where the shell needs it.
SPECIAL := ' " ( ) & ; | < > $$ ` \ * ? [ \# ! {
needs_quotes = $(strip $(word 2,$(1)) $(foreach c,$(SPECIAL),$(findstring $(c),$(1))))
quoted = $(if $(call needs_quotes,$(1)),'$(subst ','\'',$(1))',$(1))
option = $(if $(2),--$(1) $(call quoted,$(2)) )

layout = $(or $(DATASET),$(filter cityscapes nuscenes,$@),folder)
recipe = $(or $(RECIPE),$(if $(DATA),$(if $(or $(filter folder nested,$(layout)),$(findstring .,$(layout))),finetune,paper),quick))
is_file = $(or $(findstring /,$(recipe)),$(suffix $(recipe)))
config = $(call option,config,$(if $(is_file),$(recipe),$@/$(recipe)))
data = $(call option,data.root,$(DATA))$(call option,data.dataset,$(if $(is_file),$(DATASET),$(if $(DATA),$(layout),$(DATASET))))
tree = $(call option,data.hierarchy,$(HIERARCHY))
model = $(call option,model.head,$(HEAD))$(call option,model.dim,$(DIM))$(call option,model.backbone,$(BACKBONE))
start = $(call option,model.init_from,$(CKPT))$(call option,run,$(RUN))$(call option,seed_everything,$(SEED))
trainer = $(call option,trainer.devices,$(DEVICES))$(call option,trainer.precision,$(PRECISION))

compared_task = $(or $(filter cityscapes nuscenes,$(DATASET)),$(if $(filter semantickitti semanticposs rellis3d,$(DATASET)),nuscenes),classify)
compared_recipe = $(or $(RECIPE),$(if $(filter classify,$(compared_task)),,quick))
compared = $(call option,recipe,$(if $(compared_recipe),$(if $(is_file),,$(compared_task)/)$(compared_recipe)))
data_given = $(call option,data.root,$(DATA))$(call option,data.dataset,$(DATASET))
grid = $(call option,heads,$(HEAD))$(call option,dims,$(DIM))$(call option,seeds,$(SEED))$(call option,folder,$(RUN))
network = $(call option,model.backbone,$(BACKBONE))$(call option,model.init_from,$(CKPT))

.DEFAULT_GOAL := help
.PHONY: pretrain classify cityscapes segment nuscenes probe compare install minkowski test test-gpu gpu-packages lint bench tensorboard help

pretrain: ## Self-supervised pretraining: HMSN-IP, or with HEAD=geodesic HMSN and HEAD=cosine MSN
classify: ## Image classification
cityscapes: ## DeepLab-v3+ on Cityscapes
segment: ## DeepLab-v3+ on your own images and masks
nuscenes: ## A Minkowski U-Net on LiDAR scans
pretrain classify cityscapes segment nuscenes: $(INSTALLED)
	$(BIN)/horolab fit $(config)$(data)$(tree)$(model)$(start)$(trainer)$(ARGS)

probe: $(INSTALLED) ## Judge the pretrained encoder in CKPT
	$(if $(CKPT),,$(error Name a checkpoint or a pretraining run's folder: make probe CKPT=runs/pretrain-...))
	$(BIN)/horolab probe $(call quoted,$(CKPT)) $(data)$(tree)$(call option,head,$(HEAD))$(call option,seed,$(SEED))$(ARGS)

compare: $(INSTALLED) ## Which head is best on DATA; HEAD, DIM and SEED may be lists, as DIM=2,4,16
	$(BIN)/horolab compare $(compared)$(data_given)$(tree)$(grid)$(network)$(trainer)$(ARGS)

install: $(INSTALLED) ## Create the environment

minkowski: $(INSTALLED) ## Build MinkowskiEngine into the environment
	$(BIN)/horolab minkowski $(ARGS)

test: $(DEVELOPING) ## Run the tests, except the slow ones
	OMP_NUM_THREADS=1 $(BIN)/pytest -n auto --maxprocesses 8 --dist worksteal -m "not slow and not gpu" $(ARGS)

test-gpu: $(DEVELOPING) ## Hold each task on CUDA against the CPU
	@if $(BIN)/python -c "import sys, torch; sys.exit(not torch.cuda.is_available())"; \
	then $(BIN)/pytest -m gpu $(ARGS); else echo "There is no CUDA device here, so no GPU test ran."; fi

# What horolab and its GPU tests import beside torch, torchvision, lightning, timm and their dependencies.
# Later releases of POT are forty times the size.
SMALL := absl-py chardet clevercsv docstring-parser geoopt hypothesis iniconfig 'jsonargparse<5' markdown markdown-it-py mdurl platformdirs \
	pluggy POT==0.9.5 protobuf pygments pytest regex rich segmentation-models-pytorch sortedcontainers tabulate \
	tensorboard threadpoolctl tifffile typeshed-client werkzeug
LARGE := contourpy cycler fonttools kiwisolver matplotlib pyparsing python-dateutil scipy six
fetch = $(PYTHON) -m pip install --quiet --no-deps --no-compile --only-binary :all: $(ARGS) --target

gpu-packages: ## Fill .gpu/ with what .ci/gpu needs; ARGS='--python-version 3.12' suits another machine
	rm -rf .gpu
	$(fetch) .gpu/small $(SMALL)
	$(fetch) .gpu/large $(LARGE)
	@# Lightning imports mpi4py wherever it is installed, which fails or hangs without a working MPI.
	echo 'raise ImportError' > .gpu/small/mpi4py.py

lint: $(DEVELOPING) ## Check style, types and the direction of imports, and that none form a cycle
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache --no-logo
	$(BIN)/mypy
	npx --yes @biomejs/biome@$(BIOME) lint --error-on-warnings experiments/predict/page

bench: $(DEVELOPING) ## Measure speed and memory; ARGS='--only heads' picks one
	$(BIN)/horolab bench $(ARGS)

tensorboard: $(INSTALLED) ## Show the runs, or the one in RUN, on localhost
	$(BIN)/tensorboard --host localhost $(call option,logdir,$(or $(RUN),runs))$(ARGS)

help: ## List the targets and variables
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  make %-12s %s\n", $$1, $$2 }' Makefile
	@echo
	@echo "  HEAD DIM BACKBONE       the model; '$(BIN)/horolab heads' lists the heads"
	@echo "  DATA DATASET HIERARCHY  the dataset's folder, its layout and its label tree"
	@echo "  RECIPE                  quick, finetune, paper, or a YAML file"
	@echo "  RUN CKPT                the run's folder; a checkpoint to probe or to start from"
	@echo "  SEED DEVICES PRECISION  passed to Lightning"
	@echo "  ARGS VENV               further options; the environment's folder"

$(BIN)/pip:
	@$(PYTHON) -c "import sys; sys.exit(sys.version_info < (3, 11) and 'horolab needs Python 3.11 or newer: set PYTHON.')"
	$(PYTHON) -m venv $(VENV)

$(INSTALLED): setup.cfg | $(BIN)/pip
	@echo "Installing horolab into $(VENV). The first time, this takes a few minutes."
	$(BIN)/python -m pip install --quiet --editable ".[heic,scans]"
	@touch $@

$(DEVELOPING): $(INSTALLED) tests/requirements-nodeps.txt
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	$(BIN)/python -m pip install --quiet --no-deps --requirement tests/requirements-nodeps.txt
	@touch $@
