"""Matrix products and attention, on a register tile that writes its results where they belong."""
