"""The simulator that trains the models: specimens, motion, planted features and detectors.

Arrays have the shape (planes, rows, columns), with one plane for a single image. Every number here
is the range or the odds of a random draw. To teach the models a new kind of picture or noise, add a
function to the table of its module.
"""
