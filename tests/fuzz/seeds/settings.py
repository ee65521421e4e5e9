import re
from pathlib import Path

DOCS = Path(__file__).parents[3] / "docs"


def seeds():
    yield from re.findall(r"```(?:json|ini)\n(.*?)```", (DOCS / "configuration.md").read_text(), re.DOTALL)
    flags = re.findall(r"^\| `--([a-z-]+)[^|]*\| `?([^|`]*)", "".join(map(Path.read_text, DOCS.glob("*.md"))), re.M)
    yield from (f"{name} = {default}\n" for name, default in sorted(flags))
    for encoding in ("utf-8-sig", "utf-16", "utf-32"):
        yield '# A comment\r\ndevice = "cuda:1"\r\nload-on-demand\r\nmax-body-size = 1M # more\r\n'.encode(encoding)
    yield '{"device": "cuda:0", "batch_delay": "2ms", "max_queue_wait": "1min", "versions": [1, 3]}'
    yield '{"idle_lifetime": "1h", "max_queue_length": 3, "versions": "all"}'
    yield "# keys\n0123456789abcdef0123 manage\nfedcba9876543210fedcba # a reader\n"
