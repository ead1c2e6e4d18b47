"""Options and rules of the test run. They are here, one level up, so that a bare `pytest` finds them."""

import os
import signal

import pytest

# With CI=true a skipped test fails, unless its reason starts with one of these.
SKIPS_ALLOWED_IN_CI = {
    "needs root's privileges": "a container may forbid mounts and namespaces",
    "needs two cores": "a runner may have one",
    "needs x86": "a runner may have another CPU",
    "needs a machine without NVIDIA's driver": "a runner may have a GPU",
    "needs a build with a serial HDF5": "a parallel one brings its own MPI",
    "needs the Toolkit's stub of the driver": "not every installation of the Toolkit has it",
}


def in_ci():
    return os.environ.get("CI") == "true"


def pytest_configure():
    # Under nohup or in the background these are ignored, and the programs under test would inherit that.
    # A handler is not inherited.
    for number in (signal.SIGINT, signal.SIGHUP):
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="also run the slow and the large tests")
    parser.addoption(
        "--real-gpu", action="store_true", help="test cuda on this machine's GPUs, not the stand-in"
    )


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--full"):
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("full")])
        items[:] = [item for item in items if not item.get_closest_marker("full")]


def reason_of(report):
    return report.longrepr[2].removeprefix("Skipped: ")


def fail_if_skipped_in_ci(report):
    if not in_ci() or not report.skipped or hasattr(report, "wasxfail"):
        return
    if not reason_of(report).startswith(tuple(SKIPS_ALLOWED_IN_CI)):
        report.outcome = "failed"
        report.longrepr = f"CI may skip only what tests/conftest.py lists, but this one {reason_of(report)}"


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    fail_if_skipped_in_ci((yield).get_result())


@pytest.hookimpl(hookwrapper=True)
def pytest_make_collect_report():
    fail_if_skipped_in_ci((yield).get_result())


def pytest_terminal_summary(terminalreporter, config):
    if not in_ci():
        return
    terminalreporter.section("not tested")
    for report in terminalreporter.stats.get("skipped", []):
        reason = reason_of(report)
        excuse = next(why for start, why in SKIPS_ALLOWED_IN_CI.items() if reason.startswith(start))
        terminalreporter.line(f"{report.nodeid} {reason}; allowed, since {excuse}")
    if not config.getoption("--full"):
        terminalreporter.line("the tests marked `full`, among them the comparisons with PyTorch")
