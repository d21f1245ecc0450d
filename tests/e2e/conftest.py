"""Fixtures for the tests that run the real binary."""

import resource

import pytest

pytest.register_assert_rewrite("harness")

from harness import Machine  # noqa: E402

# Some tests crash programs on purpose.
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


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
