import subprocess
from pathlib import Path

from pycondor import Dagman, Job

here = Path.cwd()
Path("step.sh").write_text(f"""#!/bin/sh
cd '{here}'
case $1 in
  sum) echo $(($(cat part.2) + $(cat part.3))) >sum ;;
  3) [ -e tried ] || {{ touch tried; exit 1; }}; echo 9 >part.3 ;;
  2) echo 4 >part.2 ;;
esac
""")
Path("step.sh").chmod(0o755)
dag = Dagman("flow", submit="c")
common = {"executable": "step.sh", "submit": "c", "log": "c", "error": "c", "request_memory": "64MB", "dag": dag}
parts = Job("parts", **common)
parts.add_arg("2")
parts.add_arg("3", retry=1)
Job("sum", arguments="sum", **common).add_parent(parts)
dag.build_submit(fancyname=False)
subprocess.run(["condor_wait", "-wait", "180", f"{dag.submit_file}.dagman.log"], check=True)
assert Path("sum").read_text() == "13\n"
print("right")
