# Each target first installs the Debian 12 packages that it needs and does not find.

# Any libclc will do, and installing a second would remove the first, and Mesa's OpenCL with it.
BUILD_PACKAGES = build-essential clang-22 $(if $(wildcard /usr/lib/clc/nvptx64--.bc),,libclc-22)
MPI_PACKAGES = libopenmpi-dev openmpi-bin
TEST_PACKAGES = git intel-opencl-icd libegl1 libegl-mesa0 libgl1-mesa-dri libigc-tools libdrm-dev \
	ocl-icd-libopencl1 piglit pocl-opencl-icd python3-numpy
SAMPLE_PROGRAM_PACKAGES = clblast-tests hashcat oclgrind python3-mako python3-opencv python3-pyopencl \
	python3-pytest python3-silx
PROGRAM_PACKAGES = $(SAMPLE_PROGRAM_PACKAGES) darktable libopenmm-plugins python3-pyfai python3-scipy python3-simtk
LLVM_19_PACKAGES = clang-19 libclang-common-19-dev libclang-cpp19 libclc-19 libllvm19
SUDO = $(if $(filter 0,$(shell id -u)),,sudo)

# The tests run `python3`, which must be the one that python3-numpy is for.
PYTHON = $(CURDIR)/target/python

missing = $(strip $(foreach package,$(1),$(if $(filter installed,$(shell \
	dpkg-query --show --showformat='$${db:Status-Status}' $(package) 2>/dev/null)),,$(package))))
install = $(if $(call missing,$(1)),$(SUDO) apt-get update && $(SUDO) env DEBIAN_FRONTEND=noninteractive \
	apt-get install --yes --no-install-recommends $(call missing,$(1)))
# Downloads packages, and unpacks them in $@.part without installing them.
unpack = rm -rf $@.part && mkdir -p $@.part && cd $@.part && \
	(apt-get download $(1) || ($(SUDO) apt-get update && apt-get download $(1))) && \
	for package in *.deb; do dpkg --extract "$$package" . && rm "$$package" || exit; done

TEST = PATH="$(PYTHON):$$PATH" cargo test --features cli,mpi-example --no-fail-fast
LLVM_19 = $(CURDIR)/target/llvm-19/usr
# The tests of the compiler that depend most on clang, LLVM and libclc.
LLVM_SAMPLE = builtins:: components:: dialects:: extensions:: language:: maths::on_the_cpu overloads:: \
	piglit::a_sample programs:: refusals:: special_values:: toolchains:: traps::

PROGRAMS = PYTHONDONTWRITEBYTECODE=1 "$(PYTHON)/python3" tests/programs
DRIVER = target/$(1)/examples/libopencl_driver.so

MANIFEST = tests/workloads/workloads.toml
ALSO = --also bundle profiled generic unchecked
VENDORS = $(CURDIR)/target/peers/$(1)/etc/OpenCL/vendors
INTEL = --peer "Intel=$(call VENDORS,intel)/intel-ocl-cpu.icd"
POCL = --peer "PoCL=$(call VENDORS,pocl)/pocl.icd"

.PHONY: bench bench-programs bench-real darktable demo planted programs test test-llvm-19 test-programs lint \
	build-packages mpi-packages program-packages test-packages
# Only one apt-get can run at a time.
.NOTPARALLEL:

demo: build-packages
	cargo run --release --example mandelbrot

test: lint mpi-packages test-packages darktable
	$(TEST)
	tests/shipping/run
	$(MAKE) test-llvm-19 test-programs

# A sample of the real programs in docs/programs.md.
test-programs: build-packages mpi-packages test-packages
	$(call install,$(SAMPLE_PROGRAM_PACKAGES))
	cargo build --features cli,mpi-example --example opencl_driver
	CRULLER_STRICT=1 CRULLER_DEVICE=cpu $(PROGRAMS)/run.py $(call DRIVER,debug) \
		'clblast/xaxpy*' clblast/xtrsv hashcat/1000 opencv/twins silx/byte_offset
	CRULLER_STRICT=1 CRULLER_DEVICE=sim-gen9 $(PROGRAMS)/run.py $(call DRIVER,debug) clblast/xdot
	CRULLER_STRICT=1 CRULLER_DEVICE=sim-gen12 $(PROGRAMS)/run.py $(call DRIVER,debug) clblast/xscal silx/addition

# All of them, or those that match CASES, on the device that CRULLER_DEVICE names.
programs: program-packages
	cargo build --release --features sim --example opencl_driver
	set -f; $(PROGRAMS)/run.py $(call DRIVER,release) $(CASES)

bench-programs: program-packages target/peers/intel
	cargo build --release --features sim --example opencl_driver
	CRULLER_DEVICE=cpu $(PROGRAMS)/compare.py $(call DRIVER,release) "$(call VENDORS,intel)/intel-ocl-cpu.icd"

program-packages: build-packages test-packages target/programs
	$(call install,$(PROGRAM_PACKAGES))

target/programs:
	rm -rf $@.part && tests/programs/fetch $@.part darktable pyopencl
	mv $@.part $@

# The oldest toolchain. It is only unpacked, since one libclc's package conflicts with another's.
test-llvm-19: build-packages mpi-packages test-packages target/llvm-19
	CRULLER_CLANG="$(LLVM_19)/bin/clang-19" CRULLER_LIBCLC="$(LLVM_19)/lib/clc/nvptx64--.bc" \
		LD_LIBRARY_PATH="$(LLVM_19)/lib/x86_64-linux-gnu" $(TEST) --test compiler -- $(LLVM_SAMPLE)

target/llvm-19:
	$(call unpack,$(LLVM_19_PACKAGES))
	mv $@.part $@

# Shows that the access verifier rejects each fault that is planted in the passes.
planted: build-packages test-packages
	"$(PYTHON)/python3" tests/planted/run.py

# The CPU comparison of docs/benchmarks.md. Its peers come from conda-forge, through micromamba.
bench: build-packages test-packages target/peers/intel target/peers/pocl
	cargo build --release --features cli
	"$(PYTHON)/python3" benches/side_by_side.py $(MANIFEST) cpu --device cpu $(INTEL) $(POCL) $(ALSO)

# The same for kernels of other projects. PoCL comes first, as Intel's run time gets one of them wrong.
bench-real: build-packages test-packages target/peers/intel target/peers/pocl
	cargo build --release --features cli
	"$(PYTHON)/python3" benches/side_by_side.py "$$(benches/real/prepare.sh target/real)" cpu --device cpu \
		$(POCL) $(INTEL) --also bundle

target/peers/intel:
	micromamba create --yes --prefix "$(CURDIR)/$@" --channel conda-forge intel-opencl-rt

target/peers/pocl:
	micromamba create --yes --prefix "$(CURDIR)/$@" --channel conda-forge pocl-cpu

# Without --all-targets the feature test-hooks is off, as it is for users.
lint: build-packages mpi-packages
	cargo fmt --check
	cargo clippy --all-targets --features cli,mpi-example -- -D warnings
	cargo clippy --all-targets -- -D warnings
	cargo clippy --all-targets --no-default-features -- -D warnings
	cargo clippy --features cli -- -D warnings
	cargo clippy -- -D warnings
	cargo clippy --no-default-features -- -D warnings
	cargo clippy --no-default-features --features sim -- -D warnings
	RUSTDOCFLAGS="-D warnings" cargo doc --no-deps --features cli

build-packages:
	$(call install,$(BUILD_PACKAGES))

mpi-packages:
	$(call install,$(MPI_PACKAGES))

test-packages:
	$(call install,$(TEST_PACKAGES))
	mkdir -p "$(PYTHON)" && ln -sf /usr/bin/python3 "$(PYTHON)/python3"

# darktable's kernels, for the tests and for benches/darktable.toml. The package is not installed.
darktable: target/darktable

target/darktable:
	$(call unpack,darktable)
	mv $@.part/usr/share/darktable/kernels $@ && rm -r $@.part
