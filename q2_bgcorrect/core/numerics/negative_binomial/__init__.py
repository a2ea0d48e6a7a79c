"""The negative binomial model of read counts: mean mu, and variance mu + phi mu²."""
