"""Every command, as data, in a module for each menu. The menus, the toolbar and the palette are built from them."""
