"""The manual's links, and its table of errors."""

import re
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
MANUAL = sorted(ROOT.glob("docs/*.md"))
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", ROOT / "examples/digits/README.md", *MANUAL]


def read(path):
    return path.read_text(encoding="utf-8")


def prose(page):
    return re.sub(r"^```.*?^```", "", read(page), flags=re.DOTALL | re.MULTILINE)


def anchors(page):
    """As GitHub makes them, but for the numbers that it gives to repeated headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    """The file and the anchor of each link that stays within the project."""
    for target in re.findall(r"\]\(([^):]+)\)", prose(page)):
        name, _, anchor = target.partition("#")
        yield (page.parent / name).resolve() if name else page, anchor


class Manual(unittest.TestCase):
    maxDiff = None

    def test_links_lead_somewhere(self):
        broken = [
            f"{page.name}: {file}#{anchor}"
            for page in PAGES
            for file, anchor in links(page)
            if not file.exists() or (anchor and anchor not in anchors(file))
        ]
        self.assertEqual(broken, [])

    def test_another_page_leads_to_each(self):
        reached = {file for page in PAGES for file, _ in links(page) if file != page}
        self.assertGreater(len(MANUAL), 10)
        self.assertEqual([page.name for page in MANUAL if page not in reached], [])

    def test_the_errors_are_those_of_the_daemon_and_the_library(self):
        rows = re.findall(r"^\| `(\w+)` \|[^|]*\|[^|]*\| (\d+) \|", read(ROOT / "docs/errors.md"), re.MULTILINE)
        names = re.findall(r'X\(ERROR_\w+, "(\w+)"\)', read(ROOT / "base/error.h"))
        self.assertEqual(rows, [(name, str(number)) for number, name in enumerate(names) if number])
        for name, number in rows:
            self.assertIn(f"INFERD_{name.upper()} = {number},", read(ROOT / "client/inferd.h"))
