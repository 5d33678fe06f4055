"""Judging a result by what it leaves of the raw data."""
