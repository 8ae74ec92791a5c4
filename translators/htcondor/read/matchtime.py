"""`$$(Name)`, `$$(Name:default)` and `$$([expression])`, which are filled in once a job has its machine."""

import re
from collections.abc import Mapping

from translators.ad import Ad, Expr, Value
from translators.classad import classads, own_attributes
from translators.classad.words import join_environment, split_words, to_variables
from translators.errors import InputError
from translators.job import SCRATCH

_REFERENCE = re.compile(r"\$\$\((?:\[((?:(?!\$\$\().)*?)\]|([A-Za-z_][\w.]*+)(?::([^()]*+))?)\)", re.DOTALL)


def expand(ad: Ad, machine: Mapping[str, Value]) -> Ad:
    """The ad with its references filled in from `machine`; `ad` itself if it has none."""
    waiting = [name for name, value in ad.pairs() if type(value) in (str, Expr) and "$$(" in str(value)]
    if not waiting or own_attributes.SCRIPT in ad or own_attributes.SHELL_FALLBACK in ad:  # sbatch and xRSL have none
        return ad
    target = Ad(machine) | {"CondorScratchDir": SCRATCH}

    def filled(reference: re.Match[str]) -> str:
        expression, name, default = reference.groups()
        if name and name.lower() == "dollardollar":
            return "$$"
        if name:
            value = classads.evaluate(target.value(name), target, ad)
        else:
            value = classads.evaluate(classads.parse(expression), ad, target)
        if value is not None and value != classads.ERROR:
            return value if isinstance(value, str) else classads.unparse(value)
        if default is None:
            raise InputError(f"{reference[0][:80]} has no value on this machine; give a default, as in $$(Name:value)")
        return default

    expanded = Ad(ad)
    for name in waiting:
        value = ad[name]
        if name.lower() == "environment" and isinstance(value, str):
            # By variable, since a value may bring spaces, and inherited ones are not the file's to fill.
            variables = to_variables(split_words(value))
            for variable in variables.keys() - set(own_attributes.listed(ad, own_attributes.INHERITED)):
                variables[variable] = _REFERENCE.sub(filled, variables[variable])
            expanded[name] = join_environment(variables)
        elif isinstance(value, str):
            expanded[name] = _REFERENCE.sub(filled, value)
        else:
            expanded[name] = classads.parse(_REFERENCE.sub(filled, classads.unparse_old(value)))
    return expanded
