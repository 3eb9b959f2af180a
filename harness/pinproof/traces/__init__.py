"""Recorded traffic: storing it, capturing it and replaying it."""
