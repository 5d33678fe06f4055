"""The check of a result: is what was removed from the raw data only noise?

It works on plain arrays, and imports nothing that decides a result. `residual` standardises the
residual, `windows` scans it, `comparison` classifies the hits, and `outcome` reports them.
"""
