# scripts/fuzz builds these with clang and runs them.
$(BUILD)/fuzz_%: $(call objects,tests/fuzz/fuzz_%.c tests/fuzz/support.c) $(CORE)
	$(CC) $(ALL_LDFLAGS) -fsanitize=fuzzer $^ $(CLI_LIBS) -o $@

.PHONY: fuzzers
fuzzers: $(patsubst tests/fuzz/%.c,$(BUILD)/%,$(wildcard tests/fuzz/fuzz_*.c))

# Tracing the comparisons of the solver's loops would take most of the time, and guides nothing.
ifneq ($(findstring fuzzer,$(SANITIZE)),)
$(BUILD)/obj/src/analysis/%.o: ALL_CFLAGS += -fno-sanitize-coverage=trace-cmp
endif
