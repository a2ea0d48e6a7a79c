"""Is there a batch effect, and what does it follow?"""
