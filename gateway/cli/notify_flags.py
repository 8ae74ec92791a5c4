"""The flags by which a submit asks to be told of its cluster."""

from gateway.cli.flags import Flag

MAIL = Flag("--mail", "send one mail when a job is first held, and one when all have ended", "ADDRESS")
NOTIFY = Flag("--notify", "run this shell command at those times, with the report on its stdin", "COMMAND")
