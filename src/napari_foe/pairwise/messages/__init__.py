"""Message passing: belief propagation and TRW-S."""
