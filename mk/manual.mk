# `make manual` has gputap print its manual page and shell completions. When cross-compiling, set
# MANUAL_GPUTAP to a build that runs here.
MANUAL_GPUTAP ?= $(BUILD)/gputap

.PHONY: manual
manual: $(BUILD)/gputap.1 $(BUILD)/gputap.bash $(BUILD)/_gputap

$(BUILD)/gputap.1: $(MANUAL_GPUTAP)
	$(abspath $<) manual man > $@

$(BUILD)/gputap.bash: $(MANUAL_GPUTAP)
	$(abspath $<) manual bash > $@

$(BUILD)/_gputap: $(MANUAL_GPUTAP)
	$(abspath $<) manual zsh > $@
