# shellcheck shell=bash
# Sourced from the checkout's root by the other scripts: where their tools are.
export PATH=$PATH:/usr/sbin:$PWD/.deps/conda/bin
export CUDA_HOME=${CUDA_HOME:-/usr/local/cuda}
CC=${CC:-cc}

# Other versions format and lint differently.
LLVM_VERSION=14

llvm_tool() {
	local tool
	for tool in "$1-$LLVM_VERSION" "$PWD/.deps/conda/bin/$1" "$1"; do
		if [[ $("$tool" --version 2>/dev/null) == *"version $LLVM_VERSION."* ]]; then
			echo "$tool"
			return 0
		fi
	done
	return 1
}

# The interpreter that scripts/setup gave pytest to.
test_python() {
	if [ -x .deps/conda/bin/pytest ]; then echo "$PWD/.deps/conda/bin/python3"; else echo /usr/bin/python3; fi
}
