"""The frame: commands, the menus and toolbar made from them, and dialogs."""
