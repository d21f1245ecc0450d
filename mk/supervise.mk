# Storage that hangs and a clock that is wrong. No sanitizer: they are preloaded into any program.
PRELOADED_FAKES := $(BUILD)/fakes/libstorage.so $(BUILD)/fakes/libclock.so

$(PRELOADED_FAKES): $(BUILD)/fakes/lib%.so: tests/fakes/%.c
	@mkdir -p $(@D)
	$(CC) -D_GNU_SOURCE -std=c17 -O2 $(WARNINGS) -fPIC -shared $< -o $@

fakes: $(PRELOADED_FAKES)
