# make demo      build, then run and check one ResNet layer
# make test      build, lint, type-check and test
# make fuzz      run the property tests on many more examples, with fresh seeds
# make sanitize  run the tests under ASan and UBSan, and the thread pool's under TSan
# make bench     install the peers and race them; BENCH="direct --layers" picks tables
# make digests   renew the digests that tie results' bits to NUMERICS_VERSION
# make format    apply the formatters
# make lock      move requirements.lock to the newest releases; LOCK= only follows pyproject.toml
#
# TESTS="tests/faults -k guard" narrows fuzz and sanitize. FUZZ_EXAMPLES=2000 lengthens fuzz.

PYTHON ?= python3
CONDA ?= $(firstword $(foreach client,micromamba mamba conda,$(shell command -v $(client))))
ONEDNN_PREFIX ?= build/peer
JOBS ?= $(shell nproc)
LOCK ?= --upgrade
# No CUDA build has this suffix. Later releases may drop the quantized modules that are raced.
PYTORCH := torch==2.13.0+cpu

BIN := $(CURDIR)/.venv/bin
INSTALL := $(BIN)/pip install --quiet --constraint requirements.lock
BUILD := build/release
TOOLS := .venv/test.installed .venv/lint.installed
CXX_FILES := $(sort $(shell find src tests -name '*.cpp' -o -name '*.hpp'))

export PATH := $(BIN):$(PATH)
# The extension is built into ./pyonednn, which Python finds first when it runs from here.
export PYTHONPATH := $(CURDIR)

.PHONY: demo test fuzz sanitize sanitize-address sanitize-thread bench build lint tidy format lock clean digests
# Two pips must not work on the venv at once. CMake and pytest take JOBS themselves.
.NOTPARALLEL:

demo: build
	$(BIN)/python examples/resnet_layer.py

test: build lint tidy
	$(BIN)/pytest --numprocesses $(JOBS)

fuzz: build
	HYPOTHESIS_PROFILE=fuzz $(BIN)/pytest --numprocesses $(JOBS) -m hypothesis $(TESTS)

digests: build
	PYTHONPATH=$(CURDIR):tests $(BIN)/python -m reproducibility.digests

sanitize: sanitize-address sanitize-thread

# Python is not instrumented, so a sanitizer is preloaded, with the C++ library that it intercepts.
runtime = LD_PRELOAD="$$($(CXX) -print-file-name=$(1)) $$($(CXX) -print-file-name=libstdc++.so)"

# The installation tests build an extension of their own.
sanitize-address: RUN = $(call runtime,libasan.so) PYTHONMALLOC=malloc \
  ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1:quarantine_size_mb=16 \
  $(BIN)/pytest --capture=sys --numprocesses $(JOBS) --ignore tests/installation $(TESTS)

# TSan's fixed address ranges clash with wide address randomization, which setarch turns off.
# It cannot follow a forked child that starts threads.
sanitize-thread: RUN = setarch --addr-no-randomize env $(call runtime,libtsan.so) \
  TSAN_OPTIONS="halt_on_error=1 allocator_may_return_null=1 \
  suppressions=$$PWD/tests/faults/tsan.supp" \
  $(BIN)/pytest --capture=sys -k "not fork" tests/test_thread_pool.py tests/faults/test_threads.py

# Each runs in a copy of the tree, so ./pyonednn keeps its ordinary extension.
sanitize-address sanitize-thread: sanitize-%: $(TOOLS)
	$(BIN)/cmake -S . -B build/$* -G Ninja -DCMAKE_BUILD_TYPE=Release -DCMAKE_CXX_FLAGS_RELEASE=-O1 \
	  -DPYONEDNN_SANITIZE=$* -DCMAKE_DISABLE_PRECOMPILE_HEADERS=ON -DPython_EXECUTABLE=$(BIN)/python
	$(BIN)/cmake --build build/$* --parallel $(JOBS) --target _native
	rm -rf build/$*/tree && mkdir build/$*/tree
	cp -R $(filter-out build,$(wildcard *)) build/$*/tree
	cp build/$*/_native*.so build/$*/tree/pyonednn
	cd build/$*/tree && export PYTHONPATH=$$PWD && $(RUN)

bench: build
	peers=$$($(BIN)/python -m benchmarks --list-peers $(BENCH)) && $(MAKE) $(TOOLS) $$peers
	$(BIN)/python -m benchmarks --peer $(ONEDNN_PREFIX) $(BENCH)

.PHONY: peer-onednn peer-runtimes peer-pytorch
peer-onednn: $(ONEDNN_PREFIX)/lib/libdnnl.so
peer-runtimes: .venv/bench.installed
peer-pytorch: | .venv/pyvenv.cfg
	$(INSTALL) $(PYTORCH) || echo "The tables go on without PyTorch. To race it, \
	set PIP_EXTRA_INDEX_URL to PyTorch's own index of CPU builds."

build: $(TOOLS)
	$(BIN)/cmake -S . -B $(BUILD) -G Ninja -DCMAKE_BUILD_TYPE=Release \
	  -DCMAKE_EXPORT_COMPILE_COMMANDS=ON -DCMAKE_DISABLE_PRECOMPILE_HEADERS=ON \
	  -DPython_EXECUTABLE=$(BIN)/python
	$(BIN)/cmake --build $(BUILD) --parallel $(JOBS)
	$(BIN)/cmake --install $(BUILD) --prefix .

lint: build
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/clang-format --dry-run --Werror $(CXX_FILES)
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

tidy: build
	echo $(filter %.cpp,$(CXX_FILES)) | xargs -n 1 -P $(JOBS) $(BIN)/clang-tidy --quiet -p $(BUILD)

format: $(TOOLS)
	$(BIN)/ruff check --select I --fix
	$(BIN)/ruff format
	$(BIN)/clang-format -i $(CXX_FILES)

lock: | .venv/pyvenv.cfg
	$(INSTALL) uv
	$(call requirements,*) > .venv/all.txt && echo uv >> .venv/all.txt
	$(BIN)/uv pip compile .venv/all.txt --quiet --universal --python-version 3.11 --no-annotate \
	  --custom-compile-command "make lock" --output-file requirements.lock $(LOCK)

clean:
	rm -rf .venv build pyonednn/_native*

.venv/pyvenv.cfg:
	$(PYTHON) -m venv .venv

# Prints what building and running need, with the extras that match $(1), but not pyonednn itself.
requirements = $(BIN)/python -c 'import fnmatch, tomllib; \
  file = tomllib.load(open("pyproject.toml", "rb")); project = file["project"]; \
  extras = project["optional-dependencies"]; \
  print("cmake", "ninja", *file["build-system"]["requires"], *project["dependencies"], \
    *(line for name in fnmatch.filter(extras, "$(1)") for line in extras[name]), sep="\n")'

.venv/%.installed: pyproject.toml requirements.lock | .venv/pyvenv.cfg
	$(call requirements,$*) > .venv/$*.txt
	$(INSTALL) --requirement .venv/$*.txt
	touch $@

$(ONEDNN_PREFIX)/lib/libdnnl.so:
	$(if $(CONDA),,$(error install micromamba, mamba or conda, which fetches oneDNN from conda-forge))
	$(CONDA) create --yes --quiet --prefix $(abspath $(ONEDNN_PREFIX)) \
	  --override-channels --channel conda-forge "onednn=*=omp*"
