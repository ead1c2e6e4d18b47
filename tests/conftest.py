"""Options of the test run. They are here, one level up, so that a bare `pytest` finds them."""

import signal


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
