# `make run` and `make test` need nothing but Python 3.11 or newer: they build the environment in .venv themselves.

PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
OLDEST := build/lower-bounds
APT := $(if $(filter 0,$(shell id -u)),,sudo) env DEBIAN_FRONTEND=noninteractive apt-get
PACKAGES := cli engine gui io resources
# The quick tier leaves out the window, the commands, the manual, the kernels' sweeps, and the saves that are killed.
QUICK := tests/engine tests/editing tests/io tests/test_packaging.py --ignore=tests/io/test_safety.py

.PHONY: run test test-quick test-kernels test-lower-bounds test-gguf test-keras test-mobile test-pytorch-files test-scans test-hugging-face lint benchmark test-pretrained test-architectures docs environment clean

run: environment
	$(BIN)/netloupe example

test-quick: TESTS := $(QUICK)
test test-quick: environment
	$(BIN)/python -P -m netloupe.engine.warmup
	QT_QPA_PLATFORM=offscreen $(BIN)/pytest -q --numprocesses=auto --maxprocesses=4 --dist=loadfile $(TESTS)

# The kernels check no bounds, and their tile follows the processor: test every width, with checks compiled in.
test-kernels: $(addprefix test-kernels-,avx512 avx2 neon sse)
test-kernels-%: environment
	NETLOUPE_SIMD=$* NUMBA_BOUNDSCHECK=1 $(BIN)/pytest -q tests/kernels

# A longer stay of the monkey than in `make test`: so many acts on each kind of document, for each seed.
# It also tries every command, and opens forty models in search of a leak.
ACTS ?= 1000
SEEDS ?= 2
.PHONY: test-stress
test-stress: environment
	$(BIN)/python -P -m netloupe.engine.warmup
	NETLOUPE_MONKEY=$(ACTS) NETLOUPE_MONKEY_SEEDS="$(SEEDS)" $(BIN)/pytest -q tests/gui/test_stress.py

# The oldest version that pyproject.toml admits of every dependency, all in one environment.
test-lower-bounds:
	$(PYTHON) -m venv --clear $(OLDEST)
	sed -nE '/^\[project\]/,/^\[project.scripts\]/p' pyproject.toml | grep -oE '[[:alnum:]_-]+>=[0-9.]+' \
		| sed 's/>=/==/' > $(OLDEST)/constraints.txt
	$(OLDEST)/bin/pip install --quiet --no-compile --constraint $(OLDEST)/constraints.txt --editable '.[test]'
	$(OLDEST)/bin/python -P -m netloupe.engine.warmup
	QT_QPA_PLATFORM=offscreen $(OLDEST)/bin/pytest -q $(TESTS)

# Converts networks with MNN and Paddle Lite, and compares with their runtimes. Paddle Lite needs Python 3.10.
PADDLE_PYTHON ?= python3.10
MNN_PYTHON ?= build/mnn/bin/python
test-mobile: environment $(MNN_PYTHON) build/paddle/bin/python
	$(MNN_PYTHON) tests/mobile/make_mnn.py build/mobile
	build/paddle/bin/python tests/mobile/make_paddle.py build/mobile
	$(BIN)/python -P tests/mobile/compare.py build/mobile/*
build/mnn/bin/python:
	$(PYTHON) -m venv build/mnn && $@ -m pip install --quiet MNN==3.6.1 onnx 'torch==2.13.*' torchvision \
		|| { rm -r build/mnn; false; }
build/paddle/bin/python:
	$(PADDLE_PYTHON) -m venv build/paddle && $@ -m pip install --quiet paddlelite==2.13rc0 paddlepaddle==2.6.2 'numpy<2' \
		|| { rm -r build/paddle; false; }

# Loads edited GGUF files in llama.cpp, which micromamba installs unless LLAMA_CPP names the folder of its programs.
LLAMA_CPP ?= build/llama.cpp/bin
test-gguf: environment $(LLAMA_CPP)/llama-debug
	LLAMA_CPP=$(abspath $(LLAMA_CPP)) $(BIN)/pytest -q tests/llama_cpp
build/llama.cpp/bin/llama-debug:
	micromamba create --yes --quiet --prefix $(abspath build/llama.cpp) --channel conda-forge 'llama.cpp=9222=cpu*'

# Converts networks with TensorFlow, and runs them in LiteRT as they are and as Netloupe has edited them.
LITERT_PYTHON ?= build/litert/bin/python
.PHONY: test-tflite
test-tflite: environment $(LITERT_PYTHON)
	$(LITERT_PYTHON) tests/tflite/convert.py build/tflite
	$(BIN)/python -P tests/tflite/compare.py $(LITERT_PYTHON) build/tflite/*.tflite \
		$(filter-out %/custom_op/model.tflite,$(wildcard tests/data/tflite/*/model.tflite)) $(FILES)
build/litert/bin/python:
	$(PYTHON) -m venv build/litert && $@ -m pip install --quiet tensorflow-cpu==2.22.1 ai-edge-litert==2.4.1 \
		|| { rm -r build/litert; false; }

# Runs what Keras 2 and 3 write, and loads in them what Netloupe saves. To pick some: make test-keras NETWORKS=recurrent
KERAS_PYTHON ?= build/tensorflow/bin/python
test-keras: test-keras-3 test-keras-2
test-keras-2: export TF_USE_LEGACY_KERAS := 1
test-keras-2 test-keras-3: environment $(KERAS_PYTHON)
	rm -rf build/$@
	$(KERAS_PYTHON) tests/keras/in_keras.py write build/$@ $(NETWORKS)
	$(BIN)/python -P tests/keras/in_netloupe.py build/$@/*
	$(KERAS_PYTHON) tests/keras/in_keras.py check build/$@
build/tensorflow/bin/python:
	$(PYTHON) -m venv build/tensorflow && $@ -m pip install --quiet keras==3.16.0 tensorflow-cpu==2.22.1 tf_keras==2.22.0 \
		|| { rm -r build/tensorflow; false; }

# Reads what PyTorch writes, and loads in PyTorch what Netloupe saves.
test-pytorch-files: environment
	$(BIN)/pip install --quiet --editable '.[benchmark]'
	$(BIN)/pytest -q tests/pytorch/test_files.py

# Segments with nnU-Net's and MONAI's own predictors on tiny models, and loads in them what Netloupe saves.
test-scans: environment
	$(BIN)/pip install --quiet --editable '.[benchmark]'
	$(BIN)/pytest -q tests/scans
	$(BIN)/python benchmarks/predictors.py

# Holds tiny folders that transformers writes, and four models that it downloads, against transformers.
test-hugging-face: environment
	$(BIN)/pip install --quiet --editable '.[benchmark]' torchvision
	$(BIN)/pytest -q tests/pytorch/test_hugging_face.py
	$(BIN)/python benchmarks/hub_models.py

# Runs the tests in Python for Windows, under Wine. To pick some: make test-windows TESTS=tests/io
WINDOWS := build/windows
WINDOWS_LD := x86_64-w64-mingw32-ld
WINDOWS_SITE := $(WINDOWS)/python/Lib/site-packages
# Wine's own C runtime lacks functions that NumPy calls. Without mscoree and mshtml, Wine offers no downloads.
WINE := WINEPREFIX=$(abspath $(WINDOWS))/wine WINEDEBUG=-all WINEDLLOVERRIDES='ucrtbase=n,b;mscoree,mshtml=' wine
.PHONY: test-windows
test-windows: TESTS := tests/engine tests/editing tests/io tests/cli tests/gui
# Under Wine, Python cannot start if its output is a file, so that goes through a pipe.
test-windows: SHELL := bash -o pipefail
test-windows: $(WINDOWS)/installed
	$(WINE) $(WINDOWS)/python/python.exe -P -m netloupe.engine.warmup 2>&1 | cat
	QT_QPA_PLATFORM=offscreen $(WINE) $(WINDOWS)/python/python.exe -P -m pytest -q --numprocesses=2 --dist=loadfile $(TESTS) 2>&1 | cat
$(WINDOWS)/python/python.exe:
	command -v wine && command -v $(WINDOWS_LD) \
		|| { $(APT) update -qq && $(APT) install -y -qq --no-install-recommends wine wine64 binutils-mingw-w64-x86-64; }
	micromamba create --yes --quiet --platform win-64 --prefix $(abspath $(@D)) --channel conda-forge python=3.11
	$(WINDOWS_LD) --shared --entry 0 -o $(@D)/bcryptprimitives.dll tests/support/bcryptprimitives.def
	$(WINE) winecfg -v win10
# pip reads markers for the system that it runs on, so what only Windows needs is named. Links stand for the sources.
# Newer versions of Qt need Windows' own ICU, which Wine 8 lacks.
$(WINDOWS)/installed: pyproject.toml | $(WINDOWS)/python/python.exe $(VENV)/installed
	rm -rf $(WINDOWS_SITE)
	$(BIN)/pip install --quiet --no-compile --target $(WINDOWS_SITE) --platform win_amd64 --python-version 3.11 \
		--only-binary :all: '.[test]' colorama 'PySide6-Essentials==6.8.*'
	for package in $(PACKAGES); do rm -r $(WINDOWS_SITE)/netloupe/$$package; ln -s $(CURDIR)/$$package $(WINDOWS_SITE)/netloupe; done
	touch $@

# Pointed at io/ itself, mypy would confuse it with Python's, so it reads the packages through links.
lint: environment
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	mkdir -p build/typing/netloupe
	for package in $(PACKAGES); do ln -sfn ../../../$$package build/typing/netloupe/$$package; done
	cd build/typing && $(BIN)/mypy --config-file ../../pyproject.toml -p netloupe
	cd build/typing && PYTHONPATH=. $(BIN)/lint-imports --no-logo ../../pyproject.toml

# The download, which needs no Python: an archive in dist/.
.PHONY: bundle test-bundle
bundle: environment
	$(BIN)/python -P bundle/build.py

# Unpacks it, and works with it as a user who has no Python. Where there is no display, Xvfb gives the window one.
test-bundle: XVFB = $(if $(DISPLAY)$(filter Darwin,$(shell uname)),,xvfb-run --auto-servernum)
test-bundle: bundle
	$(if $(XVFB),command -v xvfb-run || { $(APT) update -qq && $(APT) install -y -qq --no-install-recommends xvfb xauth; })
	NETLOUPE_DIST=$(abspath dist) $(XVFB) $(BIN)/pytest -q tests/bundle

benchmark: environment
	$(BIN)/pip install --quiet --editable '.[benchmark]'
	$(BIN)/python benchmarks/run.py

# Downloads a published model, and holds its optimised, int8 and 4-bit forms against ONNX Runtime.
test-pretrained: environment
	$(BIN)/pip install --quiet --editable '.[benchmark]'
	$(BIN)/python benchmarks/pretrained.py

# Writes networks of MONAI, timm and transformers, and single operators, in each of PyTorch's forms, and holds them
# against PyTorch. To pick some: make test-architectures OPTIONS="--forms export traced --models monai"
test-architectures: environment
	$(BIN)/pip install --quiet --editable '.[benchmark]' torch==2.13.0 monai timm transformers einops
	$(BIN)/python benchmarks/architectures.py $(OPTIONS)
	$(if $(OPTIONS),,$(BIN)/python benchmarks/aten_operators.py --forms export decomposed free traced --onnx)

.PHONY: reference
reference: environment
	$(BIN)/python docs/generators

docs: reference
	$(BIN)/python -P docs/make_pictures.py

environment: $(VENV)/installed
	@missing=$$($(BIN)/python -P -c 'from netloupe.gui.requirements import missing_packages; print(*missing_packages())'); \
	if [ -n "$$missing" ] && command -v apt-get >/dev/null; then \
		echo "Installing the system packages that Qt needs: $$missing"; \
		$(APT) update -qq && $(APT) install -y -qq --no-install-recommends $$missing; \
	fi

$(VENV)/installed: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Netloupe needs Python 3.11 or newer. Try: make PYTHON=python3.11")'
	@$(PYTHON) -c 'import ensurepip' 2>/dev/null || { $(APT) update -qq && $(APT) install -y -qq python3-venv; }
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable '.[test,lint]'
	touch $@

clean:
	rm -rf $(VENV) build dist netloupe-example *.egg-info
