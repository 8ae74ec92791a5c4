"""The state machine: states, inputs, events and job policy. Nothing here uses a file, process or clock."""
