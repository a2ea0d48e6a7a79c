"""Errors, findings, threads, progress, memory and seeds."""
