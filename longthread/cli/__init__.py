"""The command line. `arguments` has the commands and their flags."""
