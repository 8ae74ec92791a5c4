"""OpenPBS and PBS Professional: `#PBS` scripts, written and read. Torque's spellings are read too."""
