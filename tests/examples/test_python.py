import re
import subprocess
import sys
from pathlib import Path

import pytest

import gateway

REPOSITORY = Path(__file__).parents[2]
PRINTED = {
    "losses.py": ["#SBATCH --cpus-per-task=3", "xrsl: request_gpus is dropped"],
    "mend.py": ["cpoy.txt", "held released executing terminated\ncopied: one two"],
    "sweep.py": ["4 of 4 done", "1.0: 2 x 10 = 20", "1.3: 3 x 20 = 60"],
}


def python(user, script):
    done = subprocess.run([sys.executable, script], cwd=user.folder, env=user.env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("script", sorted((REPOSITORY / "examples/python").glob("*.py")), ids=lambda path: path.name)
def test_example(user, script):
    printed = python(user, script)
    assert [line for line in PRINTED[script.name] if line not in printed] == [], printed


def test_the_manuals_code_runs_and_it_names_all_that_is_public(user):
    page = (REPOSITORY / "docs/python-api.md").read_text()
    python(user, user.write("page.py", "".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL))))
    assert user.read("sun.txt") == "hello sun\n"
    assert [name for name in gateway.__all__ if f"`{name}`" not in page] == []
