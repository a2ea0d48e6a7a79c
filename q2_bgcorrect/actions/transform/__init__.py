"""Tables on another scale, and tables made from reads."""
