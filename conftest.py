pytest_plugins = ["pinproof.plugin", "pytester"]
