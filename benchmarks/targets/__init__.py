"""Side-by-side comparisons on stated inputs. Each module has a `comparisons()` generator."""
