"""Fixtures for the tests that run the real binary."""

import resource

import signal

import pytest

pytest.register_assert_rewrite("harness")

from harness import Machine  # noqa: E402

# Some tests crash programs on purpose.
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


def pytest_configure():
    # Started in the background or under nohup, every test's program would ignore these too.
    for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP):
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, signal.SIG_DFL)


@pytest.fixture
def make_machine(tmp_path_factory, request):
    """Makes machines from Machine's options, and checks and clears them after the test."""

    def make(**options):
        made = Machine(tmp_path_factory.mktemp("machine"), **options)
        request.addfinalizer(made.close)
        return made

    return make


@pytest.fixture
def machine(make_machine):
    """A machine with one H100."""
    return make_machine()
