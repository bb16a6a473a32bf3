"""How things look: themes, fonts, icons, the wording of figures, and small widgets that every panel uses."""
