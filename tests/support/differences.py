"""The known differences, as the manual lists them."""

import fnmatch
import re
from pathlib import Path

PAGE = Path(__file__).parent.parent.parent / "docs" / "differences.md"


def without_known(section, aspect, values):
    """A mapping, less the keys that the manual's rows for this aspect name. They may have `*` in them."""
    table = PAGE.read_text().partition(f"## {section}\n")[2].partition("\n## ")[0]
    cells = re.findall(rf"(?m)^\| {aspect} \|([^|]*)\|", table)
    patterns = [name.lower() for cell in cells for name in re.findall(r"`([^`]+)`", cell)]
    return {
        key: value for key, value in values.items() if not any(fnmatch.fnmatchcase(key.lower(), p) for p in patterns)
    }


def tree(folder):
    """Each file's mode and text."""
    files = (path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): (oct(path.stat().st_mode & 0o777), path.read_text()) for path in files}


def differing(theirs, ours):
    return {name: (value, ours.get(name)) for name, value in theirs.items() if ours.get(name) != value}
