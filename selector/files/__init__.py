"""Where bytes come from and go to: disks, pipes, stores and the web."""
