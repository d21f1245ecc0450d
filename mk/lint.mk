# `make tidy` runs clang-tidy on all C, or on FILES="src/report/*.c", and skips what has passed.
CLANG_TIDY ?= clang-tidy
FILES ?= $(shell find src tests bench examples -name '*.c' 2>/dev/null)

# The object stands for the headers that the file includes, generated ones too.
$(BUILD)/tidy/%.ok: %.c $(BUILD)/obj/%.o .clang-tidy
	@mkdir -p $(@D)
	@$(CLANG_TIDY) --quiet $< -- $(ALL_CPPFLAGS) -std=c17 >$@.log 2>&1 || { cat $@.log; exit 1; }
	@touch $@

$(BUILD)/obj/tests/fakes/%.o: ALL_CFLAGS += $(FAKE_WARNINGS)

.PHONY: tidy
tidy: $(patsubst %.c,$(BUILD)/tidy/%.ok,$(wildcard $(FILES)))
