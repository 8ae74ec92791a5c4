"""Reads the words that pick jobs on a command line."""

from gateway.api.ids import constraint_for, is_id


def choose(words: list[str]) -> tuple[list[str], str]:
    """Return the ids, or else a constraint, for the jobs that match any of these ids and owners."""
    ids = [word for word in words if is_id(word) or word[:1].isdigit()]
    return (ids, "") if len(ids) == len(words) else ([], constraint_for(ids, [w for w in words if w not in ids]))
