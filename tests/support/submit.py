"""Reading submit files in tests."""

from translators.htcondor.read.reader import read
from translators.reading import ReadContext


def described(text, *, cwd="/work", definitions=(), append=(), queue="", items=None, **context):
    """The jobs of a file, whose line 1 is `executable = run` and whose line 2 is the first of `text`."""
    context = ReadContext(file="job.sub", cwd=str(cwd), **context)
    return list(
        read(f"executable = run\n{text}", context, definitions=definitions, append=append, queue=queue, items=items)
    )


def attribute(name, text, **options):
    return [description.ad.value(name) for description in described(text, **options)]
