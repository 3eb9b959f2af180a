"""The speed gate: time, memory and other costs of NEW against OLD."""
