"""Did it help, and why was it chosen."""
