"""Work on files and folders: finding the inputs, streaming the results, and resuming."""
