"""A folder or module for each file format, and the registry that matches a file to one."""
