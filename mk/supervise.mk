# Storage that hangs, for tests/e2e/test_survival.py. No sanitizer: it is preloaded into any program.
$(BUILD)/fakes/libstorage.so: tests/fakes/storage.c
	@mkdir -p $(@D)
	$(CC) -D_GNU_SOURCE -std=c17 -O2 $(WARNINGS) -fPIC -shared $< -o $@

fakes: $(BUILD)/fakes/libstorage.so
