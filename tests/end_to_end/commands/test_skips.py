"""With CI=true no test is skipped in silence."""

import shutil
import sys

import pytest

from product import ROOT

ALLOWED = "import pytest\ndef test_it(): pytest.skip('needs two cores')"
NOT_ALLOWED = {
    "call": "import pytest\ndef test_it(): pytest.skip('needs a unicorn')",
    "mark": "import pytest\n@pytest.mark.skipif(True, reason='needs a unicorn')\ndef test_it(): pass",
    "module": "import pytest\npytest.skip('needs a unicorn', allow_module_level=True)",
}


def run_pytest(product, text, ci, expect):
    shutil.copy(ROOT / "tests/conftest.py", product.work)
    (product.work / "test_it.py").write_text(text)
    env = {"CI": ci, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": 1}
    return product.call("-m", "pytest", program=sys.executable, env=env, expect=expect).stdout


@pytest.mark.parametrize(("where", "code"), [("call", 1), ("mark", 1), ("module", 2)])
def test_a_skip_fails_in_ci(product, where, code):
    assert "but this one needs a unicorn" in run_pytest(product, NOT_ALLOWED[where], "true", code)


def test_a_listed_skip_is_printed(product):
    assert "test_it.py::test_it needs two cores; allowed, since" in run_pytest(product, ALLOWED, "true", 0)


def test_elsewhere_any_skip_passes(product):
    assert "1 skipped" in run_pytest(product, NOT_ALLOWED["call"], "", 0)
