"""From a whole scan to its label map: preparing it, sliding windows over it, and scoring the result."""
