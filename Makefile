# Everything is built and installed under this folder: .venv, .venv-tirx, build and dist.
PYTHON ?= python3
export PATH := $(CURDIR)/.venv/bin:$(PATH)
PIP := .venv/bin/python -m pip
PYTEST_FLAGS ?= -n auto --dist worksteal

files = $(shell find $(1) -type f -not -name '*.pyc')
LOADER_FILES := $(call files,src include python cmake) CMakeLists.txt pyproject.toml
LLVM_FILES := $(call files,llvm/src llvm/python) llvm/CMakeLists.txt llvm/pyproject.toml
MANYLINUX_FILES := $(wildcard scripts/manylinux/*.cmake) scripts/manylinux/build-wheel scripts/manylinux/train.py
QUICK_TESTS := tests/api tests/ffi tests/linking/test_symbols.py llvm/tests/test_llvm_module.py
PORTABLE_TESTS := tests/api/test_tar.py tests/api/test_whole_archive.py tests/ffi/test_context_slots.py \
  tests/lifetime/test_exceptions.py tests/lifetime/test_independence.py \
  $(patsubst %,llvm/tests/test_llvm_%.py,cache compile lazy)
CXX_FILES = $(shell git ls-files '*.c' '*.cc' '*.cu' '*.h')

# What the demo and the tests install: the wheels of `make wheels` once that has run, so that nothing
# is built twice, and otherwise wheels for this machine, which need no micromamba.
CPU := $(shell uname -m)
NATIVE := $(if $(filter Darwin,$(shell uname -s)),macosx_*,linux)_$(CPU)
ifneq ($(wildcard build/manylinux/$(CPU)/orclink.done),)
WHEELS_DONE := build/manylinux/$(CPU)/orclink.done build/manylinux/$(CPU)/orclink_llvm.done
WHEELS := dist/orclink*-manylinux*_$(CPU).whl
else
WHEELS_DONE := build/loader.done build/llvm.done
WHEELS := dist/orclink*-$(NATIVE).whl
endif

.PHONY: demo wheels test test-sanitized test-aarch64 test-macho wheel-macos fuzz lint format bench clean
.PHONY: test-macos test-quick test-bare test-oldest-core
.PHONY: demo-windows test-windows bench-windows test-old-glibc

demo: .venv/orclink.done
	python examples/c_kernel/run.py
	python examples/llvm_ir/run.py

wheels: $(patsubst %,build/manylinux/%.done,x86_64/orclink x86_64/orclink_llvm aarch64/orclink)

test: .venv/orclink.done .venv/test.done .venv-tirx/orclink.done
	pytest $(PYTEST_FLAGS) --ignore=tests/macho

test-quick: .venv/orclink.done .venv/test.done
	pytest $(PYTEST_FLAGS) -k "not control" $(QUICK_TESTS)

# `make test` with the optional packages hidden, and then, with them, the tests that it skipped.
test-bare: .venv/orclink.done .venv/test.done .venv-tirx/orclink.done
	unshare --mount python .ci/bare_machine.py \
	  make test PYTEST_FLAGS="$(PYTEST_FLAGS) --record-passes=build/passes.json"
	pytest $(PYTEST_FLAGS) --ignore=tests/macho --except-passes=build/passes.json

test-oldest-core: .venv/orclink.done .venv/test.done
	PYTHONPATH=$$(PYTHONPATH=tests python -m kit.cores oldest) \
	  pytest $(PYTEST_FLAGS) -k "not control" tests/api tests/ffi tests/lifetime llvm/tests

test-old-glibc: build/manylinux/x86_64/orclink.done build/manylinux/x86_64/orclink_llvm.done .venv/test.done
	tests/old_glibc/run

# The unit tests, the stress program and a short fuzzing pass, under sanitizers.
test-sanitized: .venv/test.done
	tests/cpp/run

fuzz: .venv/test.done
	tests/cpp/run fuzz-long

test-aarch64: build/manylinux/aarch64/orclink.done .venv/test.done
	tests/aarch64/run

test-macho: .venv/test.done
	pytest $(PYTEST_FLAGS) tests/macho

# On a Mac: those, and the ordinary tests that lean on neither ELF nor Linux.
test-macos: .venv/orclink.done test-macho
	pytest $(PYTEST_FLAGS) -m "not not_on_windows" -k "not (control or thin)" $(PORTABLE_TESTS)

wheel-macos: .venv/build.done
	scripts/wheel-macos

# These three build the Windows wheels and run them under Wine. They set themselves up in build/windows.
demo-windows:
	scripts/wine-python examples/tvm_kernel/run.py

test-windows:
	tests/windows/run

bench-windows:
	scripts/wine-python -m benchmarks.windows

lint: .venv/orclink.done .venv/test.done .venv/lint.done build/actionlint/bin/actionlint
	build/actionlint/bin/actionlint
	@clang-format --dry-run --Werror $(CXX_FILES)
	ruff format --check
	ruff check
	mypy
	for example in examples/*/run.py; do mypy $$example || exit; done
	python .ci/check_includes.py
	python .ci/check_std_includes.py
	! git grep -nP '#include <llvm/(?!Config/)' llvm/src ':!llvm/src/cxx' ':!llvm/src/redirect/linux.cc'
	.ci/compile-alone
	.ci/clang-tidy

format: .venv/lint.done
	@clang-format -i $(CXX_FILES)
	ruff format
	ruff check --fix

bench: .venv/orclink.done .venv/test.done
	python -m benchmarks --chart docs/load-times.svg

clean:
	rm -rf .venv .venv-tirx build dist llvm/build

.venv/build.done: requirements/build.txt
	$(PYTHON) -m venv .venv
	$(PIP) install -q -r $<
	touch $@

.venv/%.done: requirements/%.txt .venv/build.done
	$(PIP) install -q -r $<
	touch $@

build/loader.done: $(LOADER_FILES) .venv/build.done
	rm -f dist/orclink-*-$(NATIVE).whl
	$(PIP) wheel -q --no-build-isolation --no-deps -w dist .
	touch $@

build/llvm.done: $(LLVM_FILES) .venv/build.done
	rm -f dist/orclink_llvm-*-$(NATIVE).whl
	$(PIP) wheel -q --no-build-isolation --no-deps -w dist ./llvm
	mkdir -p build && touch $@

.PRECIOUS: build/manylinux/%/toolchain.done
build/manylinux/%/toolchain.done: $(addprefix scripts/manylinux/,set-up old_libstdcxx.py newer_symbols.cc) | .venv/build.done
	scripts/manylinux/set-up $*
	touch $@

build/manylinux/%/orclink.done: $(LOADER_FILES) $(MANYLINUX_FILES) build/manylinux/%/toolchain.done .venv/build.done
	scripts/manylinux/build-wheel $* orclink
	touch $@

build/manylinux/%/orclink_llvm.done: $(LLVM_FILES) $(MANYLINUX_FILES) build/manylinux/%/toolchain.done .venv/build.done
	scripts/manylinux/build-wheel $* orclink_llvm
	touch $@

build/actionlint/bin/actionlint:
	micromamba create -q -y -p $(CURDIR)/build/actionlint --override-channels -c conda-forge actionlint=1.7.12

.venv/orclink.done: $(WHEELS_DONE)
	$(PIP) install -q --force-reinstall --no-deps $(WHEELS)
	touch $@

.venv-tirx/tirx.done: requirements/tirx.txt
	$(PYTHON) -m venv .venv-tirx
	.venv-tirx/bin/python -m pip install -q -r $<
	touch $@

.venv-tirx/orclink.done: $(WHEELS_DONE) .venv-tirx/tirx.done
	.venv-tirx/bin/python -m pip install -q --force-reinstall --no-deps $(WHEELS)
	touch $@
