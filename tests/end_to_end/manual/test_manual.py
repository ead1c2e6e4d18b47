"""The manual's blocks run and print what it shows, its links resolve, and it stays short."""

import re
import sys

import pytest
import run_page

from peers import NEEDS_PEERS, PEERS_PYTHON
from product import ROOT, full

MANUAL = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
PAGES = {str(page.relative_to(ROOT)): page for page in [*MANUAL, ROOT / "examples/README.md"]}
WITH_BLOCKS = [name for name, page in PAGES.items() if "```" in page.read_text()]
MOST_WORDS = 36_000
OPTIONAL_PEERS = {"pde"}  # it needs Numba, which would hold back the NumPy of the benchmarks


@pytest.mark.parametrize("name", WITH_BLOCKS)
def test_a_page(product, fp64sim, name):
    product.call(run_page.__file__, PAGES[name], program=sys.executable)


@pytest.mark.parametrize("name", map(full, WITH_BLOCKS))
def test_all_of_a_page(product, fp64sim, gpu, name):
    python = PEERS_PYTHON if run_page.companion_of(PAGES[name]).PEERS else sys.executable
    if python == PEERS_PYTHON and not python.exists():
        pytest.skip(NEEDS_PEERS)
    said = product.call(run_page.__file__, PAGES[name], "--full", program=python).stdout
    if set(re.findall(r"^lacks (\w+)$", said, re.M)) - OPTIONAL_PEERS:
        pytest.skip(NEEDS_PEERS)


@pytest.mark.parametrize(
    ("block", "cause"),
    [
        ("sh\nfp64sim init haet", "exits 2"),
        ("sh\nscripts/absent", "there is no scripts/absent"),
        ("console\n$ fp64sim init heat\nwrote wave.yaml...", "no 'wrote wave.yaml...'"),
        ("console\n$ fp64sim init heat\nerror: ...", "exits 0"),
        ("yaml\nstep: {u: w}", "unknown name 'w'"),
        ("python\nprint(1)\n```\n\n```text\n2", "no '2'"),
        ("bash\ntrue", "no attribute 'bash'"),
    ],
)
def test_a_wrong_block_fails(product, fp64sim, block, cause):
    (product.work / "page.md").write_text(f"```{block}\n```\n")
    product.call(run_page.__file__, "page.md", program=sys.executable, expect=1, saying=cause)


def test_each_companion_has_a_page_and_each_recipe_is_verified():
    assert set(run_page.HERE.glob("pages/*.py")) <= {run_page.companion_path(page) for page in MANUAL}
    for page in ROOT.glob("docs/recipes/*.md"):
        assert "def verify" in run_page.companion_path(page).read_text()


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.S | re.M)


def anchors(page):
    """As GitHub makes them."""
    titles = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles}


def links(page):
    """The file and the anchor of each that stays in the repository."""
    for target in re.findall(r"\]\((?!https?:)([^)]*)\)", re.sub(r"`[^`\n]*`", "", prose(page))):
        path, _, anchor = target.partition("#")
        yield (page.parent / path).resolve() if path else page, anchor


def test_every_link_resolves():
    broken = [
        f"{page.name}: {path.name}#{anchor}"
        for page in [*PAGES.values(), ROOT / "CHANGELOG.md"]
        for path, anchor in links(page)
        if not path.exists() or (anchor and anchor not in anchors(path))
    ]
    assert not broken


def test_the_readme_and_the_menu_of_the_site_have_every_page():
    linked, menu = {path for path, _ in links(MANUAL[0])}, (ROOT / "site/mkdocs.yml").read_text().split()
    assert not [name for name, page in PAGES.items() if page not in {*linked, MANUAL[0]} or name not in menu]


def test_the_gallery_has_every_shipped_config():
    shown = {path.stem for path, _ in links(ROOT / "docs/gallery.md") if path.suffix == ".png"}
    assert shown == {config.stem for config in ROOT.glob("configs/*.yaml")}


def test_the_manual_stays_short():
    assert sum(len(page.read_text().split()) for page in MANUAL) < MOST_WORDS
