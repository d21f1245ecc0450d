# Made-up recordings of any size, for the tests and for bench/report_speed.py.
$(BUILD)/generate: $(call objects,bench/generate.c) $(CORE)
	$(CC) $(ALL_LDFLAGS) $^ $(CLI_LIBS) -o $@

fakes: $(BUILD)/generate
