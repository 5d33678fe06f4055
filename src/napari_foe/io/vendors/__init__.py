"""Vendor formats, each read by its maker's library or a community one."""
