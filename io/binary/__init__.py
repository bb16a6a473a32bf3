"""Reading untrusted bytes: mapped files, zips, SQLite and FlatBuffers."""
