"""Untrusted bytes: mapped files, zips, SQLite, FlatBuffers, and patched copies of a file."""
