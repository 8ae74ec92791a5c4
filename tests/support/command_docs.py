"""Writes the reference part of docs/commands.md from the verbs themselves: `python -m tests.support.command_docs`."""

from pathlib import Path

from gateway.cli.verbs import VERBS, load_verb

PAGE = Path(__file__).parents[2] / "docs" / "commands.md"
MARK = "<!-- The rest is written by `python -m tests.support.command_docs`. -->\n"


def page():
    index = [f"| [`{name}`](#{name}) | {summary} |" for name, (_, _, summary) in VERBS.items()]
    parts = ["## Verbs", "\n".join(["| Verb | What it does |", "|---|---|", *index]), *map(_section, VERBS)]
    return PAGE.read_text().partition(MARK)[0] + MARK + "\n" + "\n\n".join(parts) + "\n"


def _section(name):
    verb = load_verb(name)
    text = f"### {name}\n\n{VERBS[name][2]}. Example: `{verb.example}`\n\n    gridgate {verb.usage}"
    rows = [(f"`{', '.join(filter(None, (f.name, f.alias)))} {f.values}".rstrip() + "`", f.help) for f in verb.flags]
    table = "".join("\n| " + " | ".join(cell.replace("|", "\\|") for cell in row) + " |" for row in rows)
    return text + (f"\n\n| Flag | Meaning |\n|---|---|{table}" if rows else "")


if __name__ == "__main__":
    PAGE.write_text(page())
