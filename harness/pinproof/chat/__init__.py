"""What the checks of `suites/chat` are written with: templates, a probe that plays a turn, and the turns."""
