"""The dashboard's files, and the same page with its data in one file."""

from importlib.util import find_spec
from pathlib import Path

import msgspec

STATIC = Path(__file__).with_name("static")


def plotly_script() -> Path:
    """From the installed wheel, which is not imported: that is slow."""
    spec = find_spec("plotly")
    assert spec and spec.origin
    return Path(spec.origin).with_name("package_data") / "plotly.min.js"


def report(answers: dict[str, object]) -> str:
    """`answers` stand in for the API's."""
    page = (STATIC / "index.html").read_text("utf-8")
    style = (STATIC / "style.css").read_text("utf-8")
    page = page.replace('<link rel="stylesheet" href="static/style.css">', f"<style>{style}</style>")
    head, _, _ = page.partition('<script src="')
    scripts = [line.split('"')[1] for line in page.splitlines() if line.startswith('<script src="')]
    sources = ((STATIC.parent / name if "/" in name else plotly_script()).read_text("utf-8") for name in scripts)
    data = msgspec.json.encode(answers).decode().replace("<", "\\u003c")
    inline = "".join(f"<script>{source}</script>\n" for source in sources)
    return f'{head}<script id="recorded" type="application/json">{data}</script>\n{inline}</body>\n</html>\n'
