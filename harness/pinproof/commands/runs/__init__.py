"""What the commands that need several runs share."""
