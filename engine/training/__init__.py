"""The training loop, on arrays or on patches of whole scans."""
