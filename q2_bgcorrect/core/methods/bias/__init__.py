"""The multiplicative model of bias, which `calibrate` and `auto` fit."""
