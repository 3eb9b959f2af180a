"""Starting servers and talking to them."""
