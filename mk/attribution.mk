# Benchmarks of the analysis alone; docs/attribution.md has their figures.
.PHONY: bench-attribution
bench-attribution: $(BUILD)/bench/attribution_accuracy $(BUILD)/bench/attribution_speed

$(BUILD)/bench/attribution_%: $(call objects,bench/attribution_%.c tests/unit/simulator.c) $(CORE)
	@mkdir -p $(@D)
	$(CC) $(ALL_LDFLAGS) $^ -lm -o $@
