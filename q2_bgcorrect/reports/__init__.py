"""Offline, interactive HTML reports."""
