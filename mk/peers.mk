# What `python3 -m bench.peers` runs; docs/performance.md describes it.
NVCC ?= $(firstword $(shell command -v nvcc) $(CUDA_HOME)/bin/nvcc)
MPICC ?= mpicc
CUDA_ARCH ?= native

.PHONY: bench-peers
bench-peers: all $(BUILD)/bench/libfloor.so $(BUILD)/gpu/work \
	$(if $(shell command -v $(MPICC)),$(BUILD)/bench/solver)

$(BUILD)/bench/libfloor.so: $(call objects,bench/peers/floor.c) $(CORE)
	@mkdir -p $(@D)
	$(CC) -shared $(ALL_LDFLAGS) -Wl,--exclude-libs,ALL -Wl,-z,nodelete $^ -ldl -o $@

$(BUILD)/gpu/work: tests/gpu/work.cu
	@mkdir -p $(@D)
	$(NVCC) -O2 -arch=$(CUDA_ARCH) $< -o $@

$(BUILD)/bench/solver: bench/peers/solver.cu
	@mkdir -p $(@D)
	$(NVCC) -O2 -arch=$(CUDA_ARCH) $(addprefix -I,$(shell $(MPICC) --showme:incdirs)) $< \
		$(addprefix -L,$(shell $(MPICC) --showme:libdirs)) -lmpi -o $@

fakes: $(BUILD)/bench/libfloor.so
