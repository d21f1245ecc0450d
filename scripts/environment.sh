# shellcheck shell=bash
# Sourced from the checkout's root by the other scripts: where their tools are.
export PATH=$PATH:/usr/sbin:$PWD/.deps/conda/bin
export CUDA_HOME=${CUDA_HOME:-/usr/local/cuda}
CC=${CC:-cc}
# shellcheck disable=SC2034 # for the scripts that source this
SYSROOT=$PWD/.deps/conda/$(uname -m)-conda-linux-gnu/sysroot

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

has_libfuzzer() {
	echo 'int LLVMFuzzerTestOneInput(void) { return 0; }' |
		clang -fsanitize=fuzzer -x c - -o /dev/null 2>/dev/null
}

# unpack_debs FOLDER PACKAGE...: keeps package lists of its own, so it needs no root.
unpack_debs() (
	set -e
	folder=$(realpath -m "$1") work=$(mktemp -d)
	architecture=${DEB_ARCHITECTURE:-$(dpkg --print-architecture)}
	options=(-qq -o "Dir::State::Lists=$work/lists" -o "Dir::Cache=$work" -o Dir::State::status=/dev/null
		-o "APT::Architecture=$architecture" -o "APT::Architectures=$architecture"
		-o "APT::Sandbox::User=$(id -un)")
	shift
	trap 'rm -rf "$work"' EXIT
	echo "setup: unpacking into $folder: $*" >&2
	cd "$work" && mkdir -p lists/partial
	apt-get "${options[@]}" update 2>/dev/null || true # one bad source should not stop the others
	apt-get "${options[@]}" download "$@" || exit
	mkdir -p "$folder"
	for deb in *.deb; do dpkg-deb -x "$deb" "$folder"; done
)
