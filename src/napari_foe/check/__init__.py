"""The check of a result: is what was removed from the raw data only noise?

It works on plain arrays, and imports nothing that decides a result. `residual` puts the residual into
units of its noise, `windows` scans it, `comparison` names what was found, and `outcome` words it.
"""
