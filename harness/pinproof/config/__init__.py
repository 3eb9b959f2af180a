"""What a run is asked to do: resolved once, frozen, and handed whole to pytest and to child runs."""
