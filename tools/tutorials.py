"""Run the manual's tutorials, and keep the pictures that they draw: `python tools/tutorials.py [PAGE …]`."""

import contextlib
import re
import shutil
import sys
import tempfile
from pathlib import Path

DOCS = Path(__file__).resolve().parent.parent / "docs"
PAGES = ["tutorial-logs.md", "vehicles.md", "planning.md", "tutorial-gymnasium.md", "exploring.md", "regression.md"]


def run(page):
    """Its Python blocks as one program, in the present folder."""
    blocks = re.findall(r"^```python\n(.*?)^```", (DOCS / page).read_text(encoding="utf-8"), re.M | re.S)
    exec(compile("\n".join(blocks), page, "exec"), {"__name__": "__main__"})


if __name__ == "__main__":
    for page in sys.argv[1:] or PAGES:
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            run(page)
            for picture in Path(folder).glob("*.png"):
                shutil.copy(picture, DOCS / "pictures")
