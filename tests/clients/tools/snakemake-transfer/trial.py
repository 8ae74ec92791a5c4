import subprocess
from pathlib import Path

Path("data").mkdir()
for n in (2, 3):
    Path(f"data/{n}.txt").write_text(f"{n}\n")
Path("Snakefile").write_text("""
rule total:
    input: "squares/2.txt", "squares/3.txt"
    output: "results/total.txt"
    shell: "cat {input} | awk '{{s += $1}} END {{print s}}' >{output}"

rule square:
    input: "data/{n}.txt"
    output: "squares/{n}.txt"
    shell: "awk '{{print $1 * $1}}' {input} >{output}"
""")
resources = ["request_memory=1024", "getenv=True", 'job_wrapper="wrap.sh"']
Path("wrap.sh").write_text('#!/bin/sh\nHOME=$PWD exec snakemake "$@"\n')
Path("wrap.sh").chmod(0o755)
flags = "--executor htcondor --jobs 2 --seconds-between-status-checks 2 --shared-fs-usage none"
subprocess.run(["snakemake", *flags.split(), "--default-resources", *resources], check=True)
assert Path("results/total.txt").read_text() == "13\n"
print("right")
