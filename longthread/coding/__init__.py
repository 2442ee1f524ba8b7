"""Memory for coding agents. A hook is a short process that leaves the work to a resident one."""
