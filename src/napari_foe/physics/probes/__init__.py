"""The test of a residual against noise, with probes of many sizes in space, time and frequency."""
